"""The images that dense flow compares: by default their detail, which light does not change."""

from dataclasses import replace

import numpy as np

from typecv_tk.flow import pyramid
from typecv_tk.flow.pyramid import Pyramid
from typecv_tk.kernels.flow import exposure
from typecv_tk.kernels.types import f32
from typecv_tk.runtime import DeviceArray, empty

SIGMA = 2.3  # of the blur that detail is measured against
FLOOR = 0.6  # a contrast under this share of the image's RMS gradient is not raised further
UNIT = 1.6  # brings the detail's own RMS gradient near 1


def compared(first: Pyramid, unit: float, gain_bias: bool, spline: bool) -> DeviceArray:
    """What the data term reads, laid out as these levels and the second image's after them."""
    source, (_, height, start, pitch) = first[0].pixels, first[-1].layout
    span = first[0].layout[2], start + 2 * height * pitch

    def blur(array: DeviceArray, taps: np.ndarray) -> None:
        pyramid.blur([replace(level, pixels=array, channels=2) for level in first], taps)

    data = empty(source.shape[0], f32)
    exposure.copy(source, span, data)
    if gain_bias:
        means, data, taps = data, empty(source.shape[0], f32), pyramid.gaussian_taps(SIGMA)
        blur(means, taps)
        exposure.subtract(source, span, means, data)
        blur(means, taps)
        exposure.divide(means, span, (FLOOR / unit) ** 2, data)
    if spline:
        blur(data, pyramid.SPLINE_TAPS)
    return data
