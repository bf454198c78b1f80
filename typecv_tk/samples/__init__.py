"""Footage rendered on the spot, with exact cameras and geometry."""

from typecv_tk.samples.clips import Clip, clip, videos
from typecv_tk.samples.rendering import look_at, points, render

__all__ = ["Clip", "clip", "look_at", "points", "render", "videos"]
