"""Stage 2: finds features, chooses pairs of views, and matches them."""
