"""Stage 4: verifies the matched pairs, and chooses the edges of the view graph."""
