"""Stage 3: groups the views into cameras, and gives each a first lens."""
