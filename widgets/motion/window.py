"""One window of Lucas–Kanade, taken apart for display. The tracking itself is the kernels'."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from typecv_tk.flow import pyramid
from typecv_tk.widgets import palette
from typecv_tk.widgets.motion import pictures


class Window:
    """The template around a point, its gradients (side, side, 2), and weights that sum to 1."""

    def __init__(self, image: np.ndarray, centre: ArrayLike, side: int, sigma: float):
        self.centre, self.radius = np.asarray(centre, float), side // 2
        padded = pictures.patch(image, centre, self.radius + 1)
        self.template = padded[1:-1, 1:-1]
        self.gradients = np.dstack(np.gradient(padded)[::-1])[1:-1, 1:-1]
        taps = pyramid.gaussian_taps(sigma, self.radius)
        self.weights = np.outer(taps, taps)
        self.mean = float(self._mean(self.template))
        self.contrast = float(np.sqrt(self._mean((self.template - self.mean) ** 2)))

    def moved(self, image: np.ndarray, flow: ArrayLike, gain_bias: bool) -> np.ndarray:
        """What `image` shows where `flow` takes the window."""
        values = pictures.patch(image, self.centre + flow, self.radius)
        return self._exposed(values) if gain_bias else values

    def squared_errors(
        self, image: np.ndarray, flow: ArrayLike, reach: int, gain_bias: bool
    ) -> np.ndarray:
        """The mean squared difference at each whole-pixel shift up to `reach` from `flow`."""
        region = pictures.patch(image, self.centre + flow, self.radius + reach)
        windows = sliding_window_view(region, self.template.shape)
        return self._mean(((self._exposed(windows) if gain_bias else windows) - self.template) ** 2)

    def typical_pixels(self, count: int, shares: np.ndarray) -> np.ndarray:
        """Flat indices of up to `count` pixels, drawn evenly in proportion to `shares`."""
        ends = np.cumsum(shares)
        return np.unique(np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1]))

    def constraint_lines(
        self, moved: np.ndarray, count: int, half_length: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends (N, 2, 2) and colours of the lines ∇I · step + Iₜ = 0 that weigh most."""
        gradients = self.gradients.reshape(-1, 2)
        lengths = np.hypot(*gradients.T)
        chosen = self.typical_pixels(count, self.weights.ravel() * lengths**2)
        chosen = chosen[lengths[chosen] > 0]
        normals = gradients[chosen] / lengths[chosen, None]
        feet = normals * ((self.template - moved).ravel()[chosen] / lengths[chosen])[:, None]
        along = normals[:, ::-1] * (-half_length, half_length)
        return np.stack([feet - along, feet + along], axis=1), direction_colors(normals)

    def _exposed(self, windows: np.ndarray) -> np.ndarray:
        centred = windows - self._mean(windows)[..., None, None]
        gains = self.contrast / np.sqrt(self._mean(centred**2) + 1e-30)
        return centred * gains[..., None, None] + self.mean

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("...ij,ij->...", values, self.weights.astype(np.float32))


def direction_colors(vectors: np.ndarray) -> np.ndarray:
    """RGB bytes (N, 3), alike for opposite vectors, so that an edge has one colour."""
    cycle = [palette.BLUE, palette.GREEN, palette.ORANGE, palette.PINK]
    channels = np.transpose([palette.rgb(color) for color in cycle])
    turns = np.arctan2(vectors[:, 1], vectors[:, 0]) / np.pi * len(cycle)
    return np.transpose([np.interp(turns, range(4), c, period=4) for c in channels]).astype("u1")


def kind_of(smaller: float, larger: float, least: float, roundness: float = 0) -> str:
    """What a window is, judged by its eigenvalues."""
    if larger < least or larger <= 0:
        return "flat"
    return "edge" if smaller < max(least, roundness * larger) else "corner"
