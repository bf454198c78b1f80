"""Checks the answers to the lessons' exercises, against the library or a known truth.

Each trial brings its own data, so that no verdict depends on a view or on the reader's files.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

import typecv_tk as tk
from typecv_tk import checks

Answer = Callable[..., Any]

_TEXTBOOK: dict[str, Any] = {"weights": "uniform", "interpolation": "linear", "gain_bias": False}
_POINTS = np.array([(40.0, 40), (70, 110), (50, 80)])
_TRIALS: dict[str, Callable[[Answer], "Trial"]] = {}


class Trial(NamedTuple):
    found: Any  # None while the exercise is unsolved
    expected: np.ndarray
    tolerance: float
    source: str  # of what is expected
    hint: str


def check(answer: Answer) -> None:
    """Try the answer to the exercise of its name, and print the verdict."""
    name = checks.choice("exercise", answer.__name__, _TRIALS)
    print(f"{name}: {_verdict(_TRIALS[name](answer))}")


def _verdict(trial: Trial) -> str:
    if trial.found is None:
        return "○ not solved yet"
    found, expected = np.asarray(trial.found, float), np.asarray(trial.expected)
    if found.shape != expected.shape:
        return f"✗ it gives the shape {found.shape}, where {expected.shape} is wanted"
    miss = np.abs(found - expected).max()
    if miss <= trial.tolerance:
        return f"✓ agrees with {trial.source}, to {miss:.1g}"
    return f"✗ it is {miss:.3g} from {trial.source}, and may be {trial.tolerance:g}. {trial.hint}"


def _trial(function: Callable[[Answer], Trial]) -> Callable[[Answer], Trial]:
    _TRIALS[function.__name__.removeprefix("_")] = function
    return function


def _example() -> tuple[np.ndarray, np.ndarray]:
    pair = tk.samples.worked_example()
    return pair.image0, pair.image1


def _texture() -> np.ndarray:
    return tk.samples.texture(size=(240, 200)).astype(float)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape)


def _inner(field: Any, margin: int) -> Any:
    """Without the borders, which an answer may treat as it likes."""
    return field if np.ndim(field) < 2 else np.asarray(field)[margin:-margin, margin:-margin]


# Notebook 2


@_trial
def _one_step(answer: Answer) -> Trial:
    point, flow = _POINTS[1], np.array([1.2, -0.5])
    tracks = tk.track(*_example(), [point], levels=1, iterations=1, initial_flow=flow, **_TEXTBOOK)
    hint = "Mind the minus sign, that np.gradient gives I_y first, and to add the step to flow."
    return Trial(answer(*_example(), point, flow), tracks.flow[0], 1e-3, "tk.track", hint)


@_trial
def _iterate(answer: Answer) -> Trial:
    tracks = tk.track(*_example(), _POINTS[1:2], levels=1, epsilon_px=1e-4, **_TEXTBOOK)
    found = answer(*_example(), _POINTS[1].copy(), np.zeros(2))
    return Trial(found, tracks.flow[0], 0.01, "tk.track", "Start each step where the last ended.")


@_trial
def _coarse_to_fine(answer: Answer) -> Trial:
    texture, point = tk.samples.texture(size=(400, 320)).astype(float), np.array([184.0, 160])
    images = texture[:-13, 19:], texture[13:, :-19]
    expected = tk.track(*images, [point], levels=4, **_TEXTBOOK).flow[0]
    hint = "Halve the point on the way up, and double the flow on the way down."
    return Trial(answer(*images, point, 4), expected, 0.02, "tk.track", hint)


@_trial
def _first_steps(answer: Answer) -> Trial:
    first, second = _example()
    images = first.astype(np.float32), second.astype(np.float32)
    expected = tk.track(*images, _POINTS, levels=1, iterations=1, **_TEXTBOOK).flow
    steps = np.full(_POINTS.shape, np.inf, np.float32)
    answer(*images, _POINTS.astype(np.int32), steps)
    hint = "Images are indexed [y, x], and a central difference is halved."
    return Trial(None if np.isposinf(steps).all() else steps, expected, 1e-3, "tk.track", hint)


# Notebook 3


@_trial
def _tensor_at(answer: Answer) -> Trial:
    image, _ = _example()
    expected = tk.structure_tensor(image, weights="uniform").matrix[110, 70]
    hint = "Take the mean over 21×21 pixels, and put x before y."
    return Trial(answer(image, 70, 110), expected, 1e-5, "tk.structure_tensor", hint)


@_trial
def _smaller_eigenvalue(answer: Answer) -> Trial:
    tensor = tk.structure_tensor(_example()[0])
    found = answer(*(tensor.matrix[..., i, j] for i, j in [(0, 0), (0, 1), (1, 1)]))
    hint = "The eigenvalues add up to a + c, and multiply to ac − b²."
    return Trial(found, tensor.min_eigenvalue, 1e-4, "tk.structure_tensor", hint)


@_trial
def _scatter(answer: Answer) -> Trial:
    """One window, tracked into 900 noisy copies of itself."""
    tile, noise = _example()[0][28:52, 88:112], 0.1
    first = np.tile(tile, (30, 30))
    points = 12 + 24 * np.indices((30, 30)).reshape(2, -1).T
    options: dict[str, Any] = _TEXTBOOK | {"levels": 1, "iterations": 1, "max_backward_px": None}
    flow = tk.track(first, first + noise * _noise(*first.shape), points, **options).flow
    expected = np.sqrt(np.linalg.eigvalsh(np.cov(flow.T))[1])
    found = answer(tk.structure_tensor(tile, weights="uniform").matrix[12, 12], 21 * 21, noise)
    hint = "The worst direction is that of the smaller eigenvalue."
    return Trial(found, expected, round(0.1 * expected, 4), "900 noisy tracks", hint)


@_trial
def _backward_error(answer: Answer) -> Trial:
    images = _texture(), np.roll(_texture(), 3, axis=1) + 0.03 * _noise(200, 240)
    there = tk.track(*images, _POINTS)
    expected = np.hypot(*(there.flow + tk.track(*images[::-1], there.points).flow).T)
    hint = "Track back from where the points arrived, with the images swapped."
    return Trial(answer(*images, _POINTS.copy()), expected, 1e-3, "tk.track there and back", hint)


# Notebook 4


@_trial
def _warp_back(answer: Answer) -> Trial:
    pair = tk.samples.pair("turn", size=(160, 120))
    found, hint = answer(pair.image1, pair.flow), "map_coordinates takes y before x."
    return Trial(_inner(found, 12), _inner(pair.image0, 12), 0.06, "the first image", hint)


@_trial
def _dense_step(answer: Answer) -> Trial:
    first, second = (image[:, :90] for image in _example())
    iy, ix = np.gradient(first)
    found = answer(ix, iy, second - first, 21)
    points = np.indices((120, 50))[::-1].reshape(2, -1).T + 20
    options: dict[str, Any] = _TEXTBOOK | {"levels": 1, "iterations": 1, "min_eigenvalue": None}
    expected = tk.track(first, second, points, **options).flow.reshape(120, 50, 2)
    hint = "Filter the five products, and not the gradients."
    return Trial(_inner(found, 20), expected, 0.01, "tk.track at 6,000 pixels", hint)


@_trial
def _horn_schunck_update(answer: Answer) -> Trial:
    (ix, iy, it, u_mean, v_mean), alpha = _noise(5, 6, 8), 0.3
    gradient, mean = np.dstack([ix, iy]), np.dstack([u_mean, v_mean])
    matrix = gradient[..., None] * gradient[..., None, :] + 4 * alpha * np.eye(2)
    right = 4 * alpha * mean - gradient * it[..., None]
    expected = np.linalg.solve(matrix, right[..., None])[..., 0]
    found, hint = answer(ix, iy, it, u_mean, v_mean, alpha), "A pixel has four neighbours."
    return Trial(found, expected, 1e-6, "the energy's minimum at each pixel", hint)


@_trial
def _round_trip(answer: Answer) -> Trial:
    """A zoom by 1.1 and one by 0.95 leave each pixel 4.5% further out."""
    outwards = np.indices((60, 80))[::-1].transpose(1, 2, 0) - (40.0, 30.0)
    found, expected = answer(0.1 * outwards, -0.05 * outwards), 0.045 * np.hypot(*outwards.T).T
    hint = "Read the flow back where the pixel arrives, not where it starts."
    return Trial(_inner(found, 8), _inner(expected, 8), 0.005, "the true miss", hint)


# Notebook 5


def _affine(p: np.ndarray) -> np.ndarray:
    return np.eye(3) + np.vstack([p.reshape(3, 2).T, np.zeros(3)])


@_trial
def _steepest_descent(answer: Answer) -> Trial:
    """On a ramp, a change of a parameter changes the brightness by exactly its column."""
    ix, iy, x, y = _noise(4, 10)
    pixels = np.array([x, y, np.ones(10)])
    moves = (_affine(p) @ pixels - pixels for p in np.eye(6))
    expected = np.column_stack([ix * dx + iy * dy for dx, dy, _ in moves])
    hint = "Keep the order of p₁ to p₆."
    return Trial(answer(ix, iy, x, y), expected, 1e-6, "finite differences", hint)


@_trial
def _undo_step(answer: Answer) -> Trial:
    expected, step = (_affine(p) for p in 0.2 * _noise(2, 6))
    found = answer(expected @ step, 0.2 * _noise(2, 6)[1])
    return Trial(found, expected, 1e-6, "the warp before the step", "The order of the two matters.")


@_trial
def _inverse_compositional(answer: Answer) -> Trial:
    image = ndimage.gaussian_filter(_texture(), 1.5)
    truth = np.array([[1.03, 0.04, 71], [-0.03, 0.98, 62], [0, 0, 1]])
    template = tk.samples.warped(image, np.linalg.inv(truth), size=(80, 80))
    start = np.array([[1.0, 0, 73], [0, 1, 60], [0, 0, 1]])
    expected = tk.align(template, image, initial=start, levels=1, loss="squared").matrix
    corners = np.array([[0, 79, 0, 79], [0, 0, 79, 79], [1, 1, 1, 1]])
    found = answer(template, image, start)
    found = found if found is None else found @ corners
    hint = "The error is the warped image minus the template."
    return Trial(found, expected @ corners, 0.05, "tk.align at the corners", hint)
