"""Gives a dense map the size that its sparse one has been given."""

import copy
from dataclasses import replace

from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.results.maps import Map


def scaled_with(dense: Dense, sparse: Map, gain: float) -> Dense:
    """`sparse` is its map, `gain` times as large about the origin."""
    pinholes = copy.copy(dense._pinholes)
    pinholes.poses = pinholes.poses * (1, 1, 1, gain)
    pinholes.points, pinholes.centers = gain * pinholes.points, gain * pinholes.centers
    return replace(
        dense,
        points=gain * dense.points,
        _sparse=sparse,
        _pinholes=pinholes,
        _planes=[inverse_depths / gain for inverse_depths in dense._planes],
        _widths=gain * dense._widths,
    )
