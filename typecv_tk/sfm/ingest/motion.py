"""The image motion between two frames, by phase correlation of their thumbnails."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from typecv_tk.kernels import phase_correlation
from typecv_tk.kernels.types import u8, vec2, vec3
from typecv_tk.runtime import download, empty, on_device, upload

SIDE = 64  # of the thumbnails; the two constants below were measured at this size
WEAK_PEAK = 0.15  # unrelated pictures peak at about 0.09
_DISTORTION_PER_PEAK = 0.02  # measured on zooms of 2% to 20%
_COVARIANCE = cv2.COVAR_NORMAL | cv2.COVAR_COLS | cv2.COVAR_SCALE

# The most motion between keyframes, as a share of the frame, that leaves three views overlapping.
MAX_STEP = 0.25


class Motion(NamedTuple):
    """A shift, in widths and heights of the frame, and the height of its correlation peak."""

    x: float
    y: float
    peak: float

    @property
    def distortion(self) -> float:
        """The RMS displacement that no shift explains, as in forward motion or an orbit.

        It is estimated from how far such motion lowers the correlation peak. A peak under
        `WEAK_PEAK` gives no estimate, and counts as infinite motion.
        """
        return _DISTORTION_PER_PEAK * (1 / self.peak - 1) if self.peak >= WEAK_PEAK else math.inf

    @property
    def distance(self) -> float:
        """The RMS displacement of the picture, as a share of the frame."""
        return math.hypot(self.x, self.y, self.distortion)


def has_changed(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether two thumbnails differ by more than noise and exposure."""
    covariance = cv2.calcCovarMatrix(_stacked([before, after]), np.empty(0), _COVARIANCE)[0]
    (first, shared), (_, second) = covariance.tolist()
    flat, busy = sorted((first, second))
    gain = math.sqrt(busy / flat) if flat > 1 else 1.0
    return busy - 2 * gain * shared + gain**2 * flat > max(1.0, 0.05**2 * busy)


@on_device
def measure_motion(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Motion]:
    """The motion within each pair of square grey thumbnails, whose side is a power of two."""
    side = len(pairs[0][0])
    images = _stacked([image for pair in pairs for image in pair]).reshape(-1, side, side)
    found = empty(len(pairs), vec3)
    phase_correlation.correlate(upload(images, u8), empty(images.size, vec2), found)
    return [Motion(x / side, y / side, peak) for x, y, peak in download(found).tolist()]


def _stacked(images: Sequence[np.ndarray]) -> np.ndarray:
    """One row for each image. `np.stack` would release the GIL, and then wait for the readers."""
    joined = bytearray().join(image.tobytes() for image in images)
    return np.frombuffer(joined, np.uint8).reshape(len(images), -1)
