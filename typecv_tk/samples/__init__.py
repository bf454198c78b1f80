"""Footage rendered on the spot, with exact cameras and geometry."""

from typecv_tk.samples.clips import Clip, clip, videos
from typecv_tk.samples.pairs import Pair, Sequence, pair, sequence, texture, warped, worked_example
from typecv_tk.samples.rendering import look_at, points, render

__all__ = [
    "Clip",
    "Pair",
    "Sequence",
    "clip",
    "look_at",
    "pair",
    "points",
    "render",
    "sequence",
    "texture",
    "videos",
    "warped",
    "worked_example",
]
