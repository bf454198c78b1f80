"""The normal equations of aligning one level of a template with one level of an image."""

from dataclasses import dataclass

import numpy as np

from typecv_tk.flow.pyramid import Level
from typecv_tk.kernels.flow import align as kernels
from typecv_tk.kernels.flow.sparse import UNRELATED
from typecv_tk.kernels.types import f32, vec4
from typecv_tk.runtime import download, empty, upload

# Each loss, and where it stops being quadratic, in standard deviations of the residual.
LOSSES = {
    "squared": (kernels.SQUARED, 1.0),
    "huber": (kernels.HUBER, 1.345),
    "tukey": (kernels.TUKEY, 4.685),
}
GAIN, BIAS = 8, 9  # their places among the unknowns
_MOST_TILES = 2048
_LEAST_NOISE = 0.01  # as a share of the contrast
_ROWS, _COLUMNS = np.transpose(kernels.PAIRS)


@dataclass(frozen=True)
class Objective:
    loss: str
    gain_bias: bool
    gradient: int  # whose gradient linearises it


@dataclass(frozen=True)
class Frame:
    """Warps act on (pixel − centre) / radius, and gains on intensity − grey. Full-size pixels."""

    template_centre: np.ndarray
    image_centre: np.ndarray
    radius: float
    grey: float

    def warp_of(self, matrix: np.ndarray) -> np.ndarray:
        warp = np.linalg.solve(self._pixels(self.image_centre), matrix)
        return warp @ self._pixels(self.template_centre)

    def matrix_of(self, warp: np.ndarray) -> np.ndarray:
        matrix = self._pixels(self.image_centre) @ warp
        return matrix @ np.linalg.inv(self._pixels(self.template_centre))

    def _pixels(self, centre: np.ndarray) -> np.ndarray:
        return np.array([[self.radius, 0, centre[0]], [0, self.radius, centre[1]], [0, 0, 1]])


@dataclass(frozen=True)
class Estimate:
    warp: np.ndarray
    gain: float
    bias: float  # the image's intensity where the template's is the frame's grey
    noise: float  # the standard deviation of the residual, outliers aside


@dataclass(frozen=True)
class Equations:
    """The sums at an estimate, brought to the exposure that they themselves suggest."""

    hessian: np.ndarray  # Σ w s sᵀ, 10×10
    slope: np.ndarray  # Σ w s r
    estimate: Estimate
    residual: float  # the RMS difference over the contrast
    overlap: float  # the share of the template that lies in the image


class Problem:
    """A level's template on the device, with all that does not change between iterations."""

    def __init__(
        self, template: Level, mask: Level | None, image: Level, frame: Frame, objective: Objective
    ):
        self._image, self._frame, self._objective = image, frame, objective
        width, height = template.size
        self._tile = int(np.ceil(np.sqrt(width * height / _MOST_TILES)))
        tiles = -(-width // self._tile) * -(-height // self._tile)
        self._own, self._sums = (empty((tiles, kernels.Sums.n), f32) for _ in range(2))
        self._template = empty((height, width), vec4)
        masking = (mask or template).pixels, template.layout, int(mask is not None)
        kernels.describe(template.pixels, *masking, frame.grey, self._template)

        itself = Estimate(np.eye(3), 1, frame.grey, 1e15)
        own = self._accumulate(template, frame.template_centre, itself, kernels.TEMPLATE, False)
        self._own, self._sums = self._sums, self._own
        self._area = float(own[:, kernels.SEEN].sum())
        shifts = np.add(kernels.HESSIAN, [kernels.DIAGONAL[2], kernels.DIAGONAL[5]])
        texture = np.sqrt(own[:, shifts].sum(axis=1, dtype=float)) + 1e-30
        self._texture = np.minimum(texture, np.quantile(texture, 0.7))

    def equations(self, estimate: Estimate) -> Equations | None:
        """None if the estimate takes the template out of the image."""
        gradient = self._objective.gradient
        sums = self._accumulate(
            self._image, self._frame.image_centre, estimate, gradient, gradient == kernels.TEMPLATE
        )
        total = sums.sum(axis=0, dtype=np.float64)
        hessian = np.empty((kernels.UNKNOWNS, kernels.UNKNOWNS))
        hessian[_ROWS, _COLUMNS] = hessian[_COLUMNS, _ROWS] = total[kernels.HESSIAN :]
        slope, weight = total[: kernels.UNKNOWNS], hessian[BIAS, BIAS]
        if not (np.isfinite(total).all() and weight > 0):
            return None

        mean_t, mean_r = total[kernels.GREYS] / weight, -slope[BIAS] / weight
        variance = max(hessian[GAIN, GAIN] / weight - mean_t**2, 1e-30)
        gain, bias, mismatch = estimate.gain, estimate.bias, total[kernels.SQUARES] / weight
        if self._objective.gain_bias:
            # The ratio of the contrasts. A least-squares gain would fade while the images differ.
            covariance, mismatch = -slope[GAIN] / weight - mean_t * mean_r, mismatch - mean_r**2
            gain = np.sqrt(max(gain**2 + (2 * gain * covariance + mismatch) / variance, 1e-30))
            change = gain - estimate.gain
            mismatch += change * (change * variance - 2 * covariance)
            bias += mean_r - change * mean_t
            slope = slope + hessian[:, GAIN:] @ (change, bias - estimate.bias)
        contrast = gain * np.sqrt(variance)
        noise = max(self._noise(sums), _LEAST_NOISE * contrast)
        residual = float(min(np.sqrt(max(mismatch, 0)) / contrast, UNRELATED))
        overlap = float(total[kernels.SEEN] / self._area)
        return Equations(
            hessian, slope, Estimate(estimate.warp, gain, bias, noise), residual, overlap
        )

    def _noise(self, sums: np.ndarray) -> float:
        """From the median tile's mean |r|. Flat tiles fit any warp, so they have no say."""
        seen = np.flatnonzero(sums[:, kernels.SEEN])
        sizes = sums[seen, kernels.ABSOLUTES] / sums[seen, kernels.SEEN]
        median = np.quantile(sizes, 0.5, weights=self._texture[seen], method="inverted_cdf")
        return float(np.sqrt(np.pi / 2) * median)

    def _accumulate(
        self,
        image: Level,
        image_centre: np.ndarray,
        estimate: Estimate,
        gradient: int,
        is_inverse: bool,
    ) -> np.ndarray:
        shrink, (loss, deviations) = 0.5**image.index, LOSSES[self._objective.loss]
        model = kernels.pack(
            warp=estimate.warp,
            template_centre=self._frame.template_centre * shrink,
            image_centre=image_centre * shrink,
            radius=self._frame.radius * shrink,
            gain=estimate.gain,
            bias=estimate.bias,
            gradient=gradient,
            loss=loss,
            scale=deviations * estimate.noise,
        )
        inputs = self._template, image.pixels, image.layout, upload(model, f32), self._tile
        kernels.accumulate(*inputs, self._own, self._sums, is_inverse)
        return download(self._sums)
