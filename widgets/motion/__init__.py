"""The views of Lucas–Kanade: one point, eigenvalues, dense flow, alignment and tracks."""
