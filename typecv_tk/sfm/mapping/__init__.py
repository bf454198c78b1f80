"""Stage 5: turns each component of the view graph into maps."""
