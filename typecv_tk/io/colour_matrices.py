"""From a video's luma and chroma to RGB, for the matrices that FFmpeg's scaler refuses.

Matrices and primaries have the numbers of ITU-T H.273.
"""

import functools

import av
import numpy as np

from typecv_tk.io import hdr

BT709, BT601, BT2020 = 1, 6, 9
SCALER_KNOWS = (BT709, 4, 5, BT601, 7, BT2020)
IPT = 15  # Dolby Vision's, which means nothing without its reshaping data
_YCGCO, _BT2020_CONSTANT, _YDZDX, _DERIVED, _DERIVED_CONSTANT, _ICTCP = 8, 10, 11, 12, 13, 14
# The reversible kinds of YCgCo store RGB that has two bits fewer, or one.
_YCGCO_R_GAINS = {16: 4, 17: 2}
_FULL_RANGE = 2

# For each set of primaries, the shares of red and of blue in white's luminance.
_LUMINANCES = {
    BT709: (0.2126, 0.0722),
    4: (0.2990, 0.1146),
    5: (0.2220, 0.0713),
    6: (0.2124, 0.0866),
    7: (0.2124, 0.0866),
    8: (0.2536, 0.0681),
    BT2020: (0.2627, 0.0593),
    10: (0.0, 0.0),
    11: (0.2095, 0.0689),
    12: (0.2290, 0.0793),
    22: (0.2318, 0.0960),
}
# These five are in 4096ths, as ITU-R BT.2100 gives the last three.
_YCGCO_FROM_RGB = [[1024, 2048, 1024], [-1024, 2048, -1024], [2048, 0, -2048]]
_YDZDX_FROM_RGB = [[0, 4096, 0], [0, -2048, 2020.487], [2048, -2031.415, 0]]
_LMS_FROM_RGB = [[1688, 2146, 262], [683, 2951, 462], [99, 309, 3688]]
_ICTCP_FROM_PQ = [[2048, 2048, 0], [6610, -13613, 7003], [17933, -17390, -543]]
_ICTCP_FROM_HLG = [[2048, 2048, 0], [3625, -7465, 3840], [9500, -9212, -288]]


def matrix_of(frame: av.VideoFrame) -> int | None:
    """The matrix that a frame names, or else the one that players assume; None for RGB or grey."""
    if frame.format.is_rgb or len(frame.format.components) < 3:
        return None
    if frame.colorspace == BT709 or 4 <= frame.colorspace <= max(_YCGCO_R_GAINS):
        return frame.colorspace
    short, long = sorted((frame.width, frame.height))
    if long < 1280 and short <= 576:
        return BT601
    return BT2020 if frame.color_primaries == BT2020 else BT709


def to_rgb(planes: np.ndarray, frame: av.VideoFrame) -> np.ndarray:
    """16-bit RGB from the frame's 16-bit luma and chroma (height, width, 3), in its transfer."""
    matrix, transfer = frame.colorspace, frame.color_trc
    black, spans = 0, [65535] * 3
    if frame.color_range != _FULL_RANGE and matrix not in _YCGCO_R_GAINS:
        black, spans = 16 * 256, [219 * 256] + [(219 if matrix == _YCGCO else 224) * 256] * 2
    signals = (planes - np.array([black, 32768, 32768], np.float32)) / np.array(spans, np.float32)
    primaries = BT2020 if matrix == _BT2020_CONSTANT else frame.color_primaries
    red, blue = _LUMINANCES.get(primaries, _LUMINANCES[BT709])

    if matrix in (_BT2020_CONSTANT, _DERIVED_CONSTANT):
        rgb = _from_constant_luminance(signals, red, blue, transfer)
    elif matrix == _ICTCP:
        lms = _undone(_ICTCP_FROM_HLG if transfer == hdr.HLG else _ICTCP_FROM_PQ, signals)
        rgb = _signal(_undone(_LMS_FROM_RGB, _light(lms, transfer)), transfer)
    elif matrix == _DERIVED:
        luma, (to_red, _, to_blue) = np.array([red, 1 - red - blue, blue]), np.eye(3)
        chroma = (to_blue - luma) / (2 - 2 * blue), (to_red - luma) / (2 - 2 * red)
        rgb = _undone((4096 * np.array([luma, *chroma])).tolist(), signals)
    elif matrix in _YCGCO_R_GAINS:
        rgb = _YCGCO_R_GAINS[matrix] * _undone(_YCGCO_FROM_RGB, signals * (1, 0.5, 0.5))
    else:
        rgb = _undone(_YDZDX_FROM_RGB if matrix == _YDZDX else _YCGCO_FROM_RGB, signals)
    return _words(rgb)


def _from_constant_luminance(
    signals: np.ndarray, red: float, blue: float, transfer: int
) -> np.ndarray:
    """Here luma is the signal of the true luminance, so green has to be found in linear light."""
    luma, blue_difference, red_difference = np.moveaxis(signals, 2, 0)

    def primary(difference: np.ndarray, share: float) -> np.ndarray:
        below, alone = _signal(np.array([1 - share, share]), transfer).tolist()
        return luma + 2 * difference * np.where(difference < 0, below, 1 - alone)

    r, b = primary(red_difference, red), primary(blue_difference, blue)
    rest = _light(luma, transfer) - red * _light(r, transfer) - blue * _light(b, transfer)
    return np.dstack([r, _signal(rest / (1 - red - blue), transfer), b])


def _undone(in_4096ths: list, values: np.ndarray) -> np.ndarray:
    return values @ (4096 * np.linalg.inv(in_4096ths).T).astype(np.float32)


def _words(signal: np.ndarray) -> np.ndarray:
    return np.rint(65535 * signal.clip(0, 1)).astype(np.uint16)


def _light(signal: np.ndarray, transfer: int) -> np.ndarray:
    return _curve(transfer)[_words(signal)]


def _signal(light: np.ndarray, transfer: int) -> np.ndarray:
    return np.searchsorted(_curve(transfer), light) / np.float32(65535)


@functools.cache
def _curve(transfer: int) -> np.ndarray:
    """For each 16-bit signal, linear light from 0 to 1."""
    signal = np.linspace(0, 1, 2**16)
    if transfer in (hdr.PQ, hdr.HLG):
        light = hdr.linear(signal, transfer)
    else:
        light = np.where(signal < 0.08125, signal / 4.5, ((signal + 0.0993) / 1.0993) ** (1 / 0.45))
    return light.astype(np.float32)
