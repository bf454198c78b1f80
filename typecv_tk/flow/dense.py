"""Flow at every pixel: Lucas–Kanade, Horn–Schunck, and their combination."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.pyramid import Level
from typecv_tk.flow.sparse import eigenvalue_bounds
from typecv_tk.kernels.flow import dense, exposure, fields, variational
from typecv_tk.kernels.types import u8, vec2, vec3
from typecv_tk.results import result
from typecv_tk.runtime import DeviceArray, download, empty, on_device, zeros

_WINDOWS = {"lk": 9, "horn_schunck": 1, "clg": 5}
_WARPS = {"lk": 2, "horn_schunck": 3, "clg": 3}
_MIN_LEVEL_SIDE = 12


@result
class DenseFlow:
    """Pixel (x, y) of the first image is at (x, y) + flow[y, x] in the second."""

    flow: np.ndarray  # (H, W, 2) float32
    ok: np.ndarray  # (H, W): it stays in the image and, for "lk", its window has texture


@on_device
def dense_flow(
    image0: ArrayLike,
    image1: ArrayLike,
    *,
    method: str = "clg",
    window: int | None = None,
    levels: int | None = None,
    warps: int | None = None,
    smoothness: float = 0.3,
    penalty: str = "charbonnier",
    iterations: int = 10,
    median: bool = True,
    gain_bias: bool = True,
    min_eigenvalue: float | Literal["auto"] | None = "auto",
) -> DenseFlow:
    """The flow from `image0` to `image1`, found coarse to fine.

    method: "lk" solves each pixel's window alone. "horn_schunck" (1981) ties single pixels
        together by smoothness. "clg" (Bruhn, Weickert and Schnörr 2005) ties windows together.
    window: 9 for "lk" and 5 for "clg" by default. CLG's halves on each coarser level, where there
        is less noise to average away; with 1, it is Horn–Schunck.
    levels: by default, as many as keep the image 12 px or more across.
    warps: how often each level is linearised anew; 2 for "lk" and otherwise 3 by default.
    smoothness, penalty, iterations: for the two global methods. The weight of smoothness, in units
        of the image's RMS gradient; "charbonnier", which keeps motion boundaries, or the textbook's
        "squared"; and the sweeps of the solver for each warp, rounded up to a multiple of 5.
    median: filter the flow after each warp.
    gain_bias: compensate for a change of exposure over the whole image.
    min_eigenvalue: decides `ok` for "lk", as in `track`.
    """
    is_local = checks.choice("method", method, _WINDOWS) == "lk"
    window = _WINDOWS[method] if window is None else arguments.odd_window(window, 1 + 2 * is_local)
    if method == "horn_schunck" and window > 1:
        raise ValueError(f"{window=}: Horn–Schunck has no window; use method='clg'")
    first, second = arguments.grey_pair(image0, image1, max(window, 3))
    count = pyramid.levels_that_fit(first.shape, _MIN_LEVEL_SIDE, arguments.level_count(levels))
    warps = _WARPS[method] if warps is None else checks.integer("warps", warps, 1, 1000)
    smoothness = checks.number("smoothness", smoothness, 1e-4, 1e6)
    robust = checks.choice("penalty", penalty, ("charbonnier", "squared")) == "charbonnier"
    rounds = -(-checks.integer("iterations", iterations, 1, 100_000) // variational.SWEEPS)
    median, gain_bias = checks.flag("median", median), checks.flag("gain_bias", gain_bias)
    scale, scale1 = images.scales_of(image0, image1, gain_bias)
    first, second = scale.levels(first), scale1.levels(second)
    least, roundness = eigenvalue_bounds(min_eigenvalue, first, scale.unit)

    # In these units the settings suit dim and bright images alike.
    energy = pyramid.gradient_energy(first)
    unit = energy**-0.5 if energy > 0 else 1.0
    # Pixels taken as spline coefficients are a slight blur, which costs Lucas–Kanade nothing.
    before, after = pyramid.build([first, second], count, spline=not is_local)
    tensors, transposed = empty(first.shape, dense.Tensor), empty(first.shape[::-1], dense.Tensor)
    weights = None if is_local else empty(first.shape, vec3)
    light = zeros(exposure.ROWS, exposure.Moments)

    def refine(
        level0: Level, _level1: Level, flows: tuple[DeviceArray, DeviceArray]
    ) -> tuple[DeviceArray, DeviceArray]:
        (flow, spare), size = flows, level0.size
        if level0.index < count - 1:
            fields.enlarge(flow, spare, size)
            flow, spare = spare, flow
        side = window if is_local else (window >> level0.index) | 1
        pair = level0.pixels, level0.layout, unit, light, int(gain_bias)
        for _ in range(warps):
            if is_local:
                dense.lucas_kanade(*pair, flow, tensors, transposed, side, spare, int(median))
                continue
            dense.linearise(*pair, flow, tensors, transposed, side)
            for _ in range(rounds):
                variational.improve(tensors, weights, flow, size, smoothness, int(robust))
            if median:
                fields.remove_outliers(flow, spare, size)
        return flow, spare

    flows = zeros(first.shape, vec2), empty(first.shape, vec2)
    flow, _ = pyramid.coarse_to_fine(before, after, refine, flows)
    ok = empty(first.shape, u8)
    bounds = (least * unit**2, roundness) if is_local else (-1 if energy > 0 else 1, 0)
    dense.judge(tensors, flow, before[0].size, *bounds, ok)
    return DenseFlow(download(flow), download(ok).view(bool))
