"""Places finished maps on Earth, by GPS fixes or by control points."""
