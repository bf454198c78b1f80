"""Stage 1: finds the inputs, and reads them into numbered keyframes."""
