"""Carries points from placed frames into their neighbours, by pyramidal Lucas–Kanade."""

from collections.abc import Sequence

import numpy as np

from typecv_tk.flow import pyramid
from typecv_tk.flow.following import Method, follow
from typecv_tk.flow.sparse import MAX_RESIDUAL, is_inside
from typecv_tk.kernels.flow import sparse
from typecv_tk.lenses import zoomed
from typecv_tk.runtime import on_device

LEVELS = 3
# Rows of padding above and below each picture of a stack, which keep its neighbours out of sight.
RIM_PX = 16
METHOD = Method((13, 13), iterations=10, epsilon_px=0.05, gain_bias=True, search=True)


@on_device
def carry(
    sources: Sequence[np.ndarray],
    targets: Sequence[np.ndarray],
    size: np.ndarray,
    pairs: np.ndarray,
    starts: np.ndarray,
    guesses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each start in the source of its pair lies in the target, and flags for those found.

    Points are in the pixels of a picture of `size`. The pairs are stacked, to share each launch.
    """
    height, width = sources[0].shape
    pitch = pyramid.round_up(height + 2 * RIM_PX, 1 << LEVELS)
    stacks = [_stacked(pictures, pitch) for pictures in (sources, targets)]
    first, second = pyramid.build(stacks, LEVELS)
    zooms = np.array([width, height]) / size
    in_stack = zoomed(starts, zooms)
    in_stack[:, 1] += RIM_PX + pitch * pairs
    flow, fits, _ = follow(
        first, second, in_stack.astype(np.float32), (guesses - starts) * zooms, METHOD
    )
    ends = starts + flow / zooms
    is_alike = fits[:, sparse.RESIDUAL] <= MAX_RESIDUAL
    is_settled = fits[:, sparse.OUTCOME] == sparse.CONVERGED
    return ends, is_alike & is_settled & is_inside(ends, (size[0], size[1]))


def _stacked(pictures: Sequence[np.ndarray], pitch: int) -> np.ndarray:
    rims = (0, 0), (RIM_PX, pitch - RIM_PX - len(pictures[0])), (0, 0)
    return np.pad(np.array(pictures), rims, "edge").reshape(len(pictures) * pitch, -1)
