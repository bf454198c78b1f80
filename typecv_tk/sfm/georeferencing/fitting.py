"""The similarity from a map to metres east, north and up, given places that are known in both.

Unlike `align_similarity`, it weighs each place by its own error, does without heights, and leaves
to the map's own upright what the places cannot tell, such as the roll about a straight path.
"""

import contextlib
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.errors import GeometryEstimationError
from typecv_tk.geometry.similarity import Similarity, align_similarity, similarity_modes
from typecv_tk.results import result

UPRIGHT_SIGMA_RAD = np.radians(2)
# So large a share of the ties must agree, and sets the scatter.
AGREEING_SHARE = 0.6
# A tie this many standard deviations off has no weight, as under Tukey's loss.
WILD_SIGMAS = 5.0
CAUCHY_SIGMAS = 2.0
STEPS, MAX_STARTS, MAX_SAMPLE = 12, 300, 300

# The distances within which AGREEING_SHARE of unit normal errors lie, in a plane and on a line.
_LEVEL_QUANTILE, _HEIGHT_QUANTILE = 1.35, 0.84


@result
class Ties:
    """`points` (N, 3) of a map should lie at the `targets`, whose heights may be NaN.

    None is surer than its `sigmas_m`. Each counts for its `shares` of an independent measurement.
    The heights of each of the `runs`, which are numbered from 0, are off by one unknown amount.
    """

    points: np.ndarray
    targets: np.ndarray
    sigmas_m: np.ndarray
    shares: np.ndarray
    runs: np.ndarray

    def only(self, kept: np.ndarray) -> "Ties":
        return Ties(*(column[kept] for column in vars(self).values()))


@result
class Fit:
    """The `move`, and for each tie and axis its `errors_m` and `weights` (inverse variances).

    `pulls` are weights that never reach zero, as under Cauchy's loss: a tie may seem wild only
    because the map is bent. `scatter_m` is the error along a level axis, `height_scatter_m` that of
    the heights, and `tilt_deg` how far the map's upright leans.
    """

    ties: Ties
    move: Similarity
    errors_m: np.ndarray
    weights: np.ndarray
    pulls: np.ndarray
    scatter_m: float
    height_scatter_m: float
    scale_sigma: float = np.inf
    heading_sigma_deg: float = np.inf
    tilt_deg: float = 0.0
    remarks: tuple[str, ...] = ()

    @property
    def inliers(self) -> np.ndarray:
        return self.weights[:, 0] > 0

    @property
    def misfit(self) -> float:
        """Under 1 if the ties are as good as they claim. Each doubling of all errors adds 1.4."""
        squares = (self.errors_m[:, :2] ** 2).sum(axis=1) / self.ties.sigmas_m**2
        return float(np.log1p(squares).mean())


def best_fit(ties: Ties, levelling: np.ndarray) -> Fit:
    """`levelling` is the rotation that stands the map upright. The heights may overrule it."""
    found, high = level_fit(ties, levelling), ~np.isnan(ties.targets[:, 2])
    if found.misfit > 1 and high.sum() > 3:
        with contextlib.suppress(GeometryEstimationError):
            start = align_similarity(ties.points[high], ties.targets[high])
            other = refined(ties, start, levelling[2])
            return other if other.scatter_m < found.scatter_m / 2 else found
    return found


def level_fit(ties: Ties, levelling: np.ndarray) -> Fit:
    """For a map whose upright is about right."""
    return refined(ties, _level_start(ties, levelling), levelling[2])


def _level_start(ties: Ties, levelling: np.ndarray) -> Similarity:
    """Of the plans through two ties, in complex numbers, the one that most others fit."""
    sample = np.s_[:: 1 + len(ties.points) // MAX_SAMPLE]
    ours, theirs = (p[sample, :2] @ (1, 1j) for p in (ties.points @ levelling.T, ties.targets))
    pairs = np.transpose(np.triu_indices(len(ours), 1))
    a, b = pairs[np.linspace(0, len(pairs) - 1, min(len(pairs), MAX_STARTS)).astype(int)].T
    apart = (ours[a] != ours[b]) & (theirs[a] != theirs[b])
    if not apart.any():
        return Similarity(1.0, levelling, np.zeros(3))
    a, b = a[apart], b[apart]
    factors = (theirs[a] - theirs[b]) / (ours[a] - ours[b])
    shifts = theirs[a] - factors * ours[a]
    best = _most(np.abs(factors[:, None] * ours + shifts[:, None] - theirs)).argmin()
    turn = Rotation.from_rotvec([0, 0, np.angle(factors[best])]).as_matrix()
    shift = np.array([shifts[best].real, shifts[best].imag, 0])
    return Similarity(float(abs(factors[best])), turn @ levelling, shift)


def refined(ties: Ties, move: Similarity, up: np.ndarray) -> Fit:
    """Reweighted least squares. The runs' heights are eliminated, and with them the shift up."""
    for _ in range(STEPS):
        fit = _weighed(ties, move)
        placed, upright = fit.move.apply(ties.points), fit.move.R @ up
        middle = np.median(placed, axis=0)
        jacobian = similarity_modes(placed - middle)[:, :, :6]
        jacobian[:, 2] -= _run_means(jacobian[:, 2], fit.weights[:, 2], ties.runs)
        leaning = similarity_modes(upright[None])[0, :2, :6] * (0, 1, 1, 0, 0, 0)
        tilt = np.arccos(upright[2].clip(-1, 1))
        # As under Cauchy's loss, so that a wrong upright gives way to good heights.
        firmness = 1 / (UPRIGHT_SIGMA_RAD**2 + tilt**2 / 4)
        hessian = np.einsum("nai,na,naj->ij", jacobian, fit.weights, jacobian)
        hessian += firmness * leaning.T @ leaning
        covariance = np.linalg.inv(hessian + np.diag(1e-12 * hessian.diagonal() + 1e-9))
        pull = np.einsum("nai,na->i", jacobian, fit.weights * fit.errors_m)
        step = -covariance @ (pull + firmness * leaning.T @ upright[:2])
        growth, turn = np.exp(step[0].clip(-1, 1)), Rotation.from_rotvec(step[1:4]).as_matrix()
        shift = growth * turn @ (fit.move.t - middle) + middle + np.append(step[4:], 0)
        move = Similarity(float(growth * move.scale), turn @ move.R, shift)
    sigmas = np.sqrt(np.abs(covariance.diagonal()))
    return replace(
        _weighed(ties, move),
        scale_sigma=float(sigmas[0]),
        heading_sigma_deg=float(np.degrees(sigmas[3])),
        tilt_deg=float(np.degrees(tilt)),
    )


def _weighed(ties: Ties, move: Similarity) -> Fit:
    """The ties' errors and weights under a move, which is lifted to the height of most of them."""
    errors = move.apply(ties.points) - ties.targets
    high, lifts = ~np.isnan(errors[:, 2]), np.zeros(len(errors))
    for run in np.unique(ties.runs[high]):
        lifts[ties.runs == run] = np.median(errors[high & (ties.runs == run), 2])
    errors[:, 2] = np.where(high, errors[:, 2] - lifts, 0)
    distances = np.hypot(*errors[:, :2].T), np.abs(errors[:, 2])
    scatter_m = _scatter(distances[0], 2) / _LEVEL_QUANTILE
    height_scatter_m = _scatter(distances[1][high], 3) / _HEIGHT_QUANTILE
    level_sigmas = np.maximum(ties.sigmas_m, scatter_m)
    height_sigmas = np.maximum(ties.sigmas_m, height_scatter_m)
    level = ties.shares * _tukey(distances[0] / level_sigmas)
    height = level * high * _tukey(distances[1] / height_sigmas) / height_sigmas**2
    weights = np.column_stack([level / level_sigmas**2] * 2 + [height])
    rest = _run_means(errors[:, 2:], height, ties.runs)[:, 0] * high
    errors[:, 2] -= rest
    lift = np.median((lifts + rest)[high]) if high.any() else 0
    variances = np.column_stack([level_sigmas, level_sigmas, height_sigmas]) ** 2
    squares = (errors**2 / variances).sum(axis=1, keepdims=True)
    pulls = ties.shares[:, None] / variances / (1 + squares / CAUCHY_SIGMAS**2)
    pulls[~high, 2] = 0
    lifted = replace(move, t=move.t - (0, 0, lift))
    return Fit(ties, lifted, errors, weights, pulls, scatter_m, height_scatter_m)


def _most(distances: np.ndarray) -> np.ndarray:
    """The distance within which most lie, along the last axis. Any two can be made to fit."""
    count = distances.shape[-1]
    rank = min(max(int(AGREEING_SHARE * count), 2), count - 1)
    return np.partition(distances, rank, axis=-1)[..., rank]


def _scatter(distances: np.ndarray, absorbed: int) -> float:
    """`_most`, allowing for the ties that the fit itself has `absorbed`."""
    count = len(distances)
    return float(_most(distances) * np.sqrt(count / max(count - absorbed, 1))) if count else 0.0


def _tukey(sigmas: np.ndarray) -> np.ndarray:
    return (1 - (sigmas / WILD_SIGMAS) ** 2).clip(0) ** 2


def _run_means(values: np.ndarray, weights: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """For each row, the weighted mean of the rows of its run."""
    sums = np.column_stack([np.bincount(runs, weights * column) for column in values.T])
    return (sums / np.maximum(np.bincount(runs, weights), 1e-300)[:, None])[runs]
