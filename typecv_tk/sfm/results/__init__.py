"""What users get from the stages: maps, sources, pairs, the record, exports and saved files."""
