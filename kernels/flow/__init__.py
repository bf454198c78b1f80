"""Kernels of optical flow, tracking and alignment."""
