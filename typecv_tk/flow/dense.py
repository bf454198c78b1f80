"""Flow at every pixel: Lucas–Kanade, Horn–Schunck, and their combination."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments, detail, pyramid
from typecv_tk.flow.matching import find_matches, spread
from typecv_tk.flow.pyramid import Level
from typecv_tk.flow.sparse import eigenvalue_bounds
from typecv_tk.kernels.flow import dense, fields, trust, variational
from typecv_tk.kernels.types import u8, vec2, vec3
from typecv_tk.results import result
from typecv_tk.runtime import DeviceArray, download, empty, on_device, zeros

_WINDOWS = {"lk": 9, "horn_schunck": 1, "clg": 5}
_WARPS = {"lk": 2, "horn_schunck": 3, "clg": 3}
_MIN_LEVEL_SIDE = 12
_MATCHED_LEVEL = 1


@result
class DenseFlow:
    """Pixel (x, y) of the first image is at (x, y) + flow[y, x] in the second."""

    flow: np.ndarray  # (H, W, 2) float32
    ok: np.ndarray  # (H, W): the flow can be trusted there


@on_device
def dense_flow(
    image0: ArrayLike,
    image1: ArrayLike,
    *,
    method: str = "clg",
    matching: bool = True,
    window: int | None = None,
    levels: int | None = None,
    warps: int | None = None,
    smoothness: float = 1.0,
    penalty: str = "charbonnier",
    iterations: int = 10,
    median: bool = True,
    gain_bias: bool = True,
    min_eigenvalue: float | Literal["auto"] | None = "auto",
    max_backward_px: float | None = 2,
) -> DenseFlow:
    """The flow from `image0` to `image1`, found coarse to fine.

    method: "lk" solves each pixel's window alone. "horn_schunck" (1981) ties single pixels
        together by smoothness. "clg" (Bruhn, Weickert and Schnörr 2005) ties windows together.
    matching: start from matched patches, which keep the small fast things that a pyramid loses.
        It needs three levels. False is the textbook's start, from no motion on the coarsest.
    window: 9 for "lk" and 5 for "clg" by default. CLG's halves on each coarser level, where there
        is less noise to average away; with 1, it is Horn–Schunck.
    levels: by default, as many as keep the image 12 px or more across.
    warps: how often each level is linearised anew; 2 for "lk" and otherwise 3 by default.
    smoothness, penalty, iterations: for the two global methods. The weight of smoothness, in units
        of the image's RMS gradient; "charbonnier", which keeps motion boundaries, or the textbook's
        "squared"; and the sweeps of the solver for each warp, rounded up to a multiple of 5.
    median: filter the flow after each warp.
    gain_bias: compensate for a change of light, by comparing only each place's detail.
    min_eigenvalue: decides `ok` for "lk", as in `track`.
    max_backward_px: a pixel is `ok` only if the flow back returns it so near; None skips that.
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
    matching = checks.flag("matching", matching) and count > _MATCHED_LEVEL + 1
    backward_limit = arguments.limit("max_backward_px", max_backward_px)
    scale, scale1 = images.scales_of(image0, image1, gain_bias)
    first, second = scale.levels(first), scale1.levels(second)
    least, roundness = eigenvalue_bounds(min_eigenvalue, first, scale.unit)

    # In these units the settings suit dim and bright images alike.
    unit, unit1 = ((pyramid.gradient_energy(grey) or 1.0) ** -0.5 for grey in (first, second))
    plain = pyramid.build([first, second], count, gains=(1, unit1 / unit if gain_bias else 1))
    count = _MATCHED_LEVEL + 2 if matching else count
    # Pixels taken as spline coefficients are a slight blur, which costs Lucas–Kanade nothing.
    data = detail.compared(plain[0][:count], unit, gain_bias, spline=not is_local)
    data_unit = detail.UNIT if gain_bias else unit
    flows = [zeros(first.shape, vec2) for _ in plain]
    if matching:
        before, after = (own[_MATCHED_LEVEL:] for own in plain)
        spread(find_matches(before, after, unit, (data, data_unit)), before[0], unit, flows)
    tensors, transposed = empty(first.shape, dense.Tensor), empty(first.shape[::-1], dense.Tensor)
    weights = None if is_local else empty(first.shape, vec3)
    spare = empty(first.shape, vec2)

    def refine(level0: Level, level1: Level, flow: DeviceArray) -> DeviceArray:
        nonlocal spare
        if level0.index < count - 1:
            fields.enlarge(flow, spare, level0.size)
            flow, spare = spare, flow
        side = window if is_local else (window >> level0.index) | 1
        terms = data, level0.layout, level1.layout, data_unit, flow, tensors, transposed, side
        guide = level0.pixels, level0.layout, unit
        for left in reversed(range(warps)):
            if is_local:
                dense.lucas_kanade(*terms, spare, int(median))
                continue
            dense.linearise(*terms)
            for _ in range(rounds):
                variational.improve(tensors, weights, flow, *guide, smoothness, int(robust))
            if median:
                fields.follow_edges(*guide, 2 if left else 1, weights, flow, spare)
        return flow

    # The flow back is only a check, which half the size can make.
    before, after = (own[:count] for own in plain)
    back, back_level = flows[1], min(count - 1, 1) if backward_limit < np.inf else -1
    if back_level >= 0:
        back = pyramid.coarse_to_fine(after[back_level:], before[back_level:], refine, back)
    flow = pyramid.coarse_to_fine(before, after, refine, flows[0])
    ok, layouts = empty(first.shape, u8), (before[0].layout, after[0].layout)
    checked = flow, tensors, transposed
    limits = min(backward_limit, 1e9), trust.MAX_DOUBT_PX
    trust.check_flow(data, *layouts, data_unit, *checked, back, back_level, *limits, ok)
    if is_local:  # eigenvalues are those of the images as they were given
        dense.linearise(before[0].pixels, *layouts, unit, *checked, window)
        trust.check_texture(tensors, before[0].size, least * unit**2, roundness, ok)
    return DenseFlow(download(flow), download(ok).view(bool))
