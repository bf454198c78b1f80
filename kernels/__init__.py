"""Taichi kernels and device functions. They take arrays and sizes, and hold no state."""
