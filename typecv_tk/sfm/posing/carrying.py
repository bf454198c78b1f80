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
    pictures: Sequence[np.ndarray],
    size: np.ndarray,
    pairs: np.ndarray,
    starts: np.ndarray,
    guesses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Where each start in the first picture of its pair (N, 2) lies in the second, and flags for
    those found.

    Points are in the pixels of a picture of `size`. The pictures are stacked, to share each launch.
    """
    height, width = pictures[0].shape
    pitch = pyramid.round_up(height + 2 * RIM_PX, 1 << LEVELS)
    stack = np.empty((len(pictures), pitch, width), np.uint8)
    np.stack(pictures, out=stack[:, RIM_PX : RIM_PX + height])
    stack[:, :RIM_PX] = stack[:, RIM_PX, None]
    stack[:, RIM_PX + height :] = stack[:, RIM_PX + height - 1, None]
    (levels,) = pyramid.build([stack.reshape(-1, width)], LEVELS)

    zooms, tops = np.array([width, height]) / size, (RIM_PX + pitch * pairs)[:, :, None] * (0, 1)
    in_stack, leaps = zoomed(starts, zooms) + tops[:, 0], tops[:, 1] - tops[:, 0]
    expected = (guesses - starts) * zooms + leaps
    flow, fits, _ = follow(levels, levels, in_stack.astype(np.float32), expected, METHOD)
    ends = starts + (flow - leaps) / zooms
    is_alike = fits[:, sparse.RESIDUAL] <= MAX_RESIDUAL
    is_settled = fits[:, sparse.OUTCOME] == sparse.CONVERGED
    return ends, is_alike & is_settled & is_inside(ends, (size[0], size[1]))
