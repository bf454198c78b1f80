"""Runs the same stages over a sliding window of one stream."""
