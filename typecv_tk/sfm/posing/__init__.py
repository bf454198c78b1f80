"""Places further pictures in finished maps: the frames between keyframes, and new photos."""
