"""Geometry from correspondences: poses, homographies, points and their joint adjustment."""
