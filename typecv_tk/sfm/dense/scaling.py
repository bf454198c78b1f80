"""Gives a dense map the size that its sparse one has been given."""

from dataclasses import replace

from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.dense.pinholes import Pinholes
from typecv_tk.sfm.results.maps import Map


def scaled_with(dense: Dense, sparse: Map, gain: float) -> Dense:
    """`sparse` is its map, `gain` times as large about the origin."""
    return replace(
        dense,
        points=gain * dense.points,
        _sparse=sparse,
        _pinholes=Pinholes(sparse.scene, dense.edge),
        _planes=[inverse_depths / gain for inverse_depths in dense._planes],
        _widths=gain * dense._widths,
    )
