"""Groups the views into cameras, and finds a first focal length for each."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from typecv_tk import segments
from typecv_tk.camera import Camera
from typecv_tk.geometry.coordinates import rays
from typecv_tk.geometry.ransac import find_consensus
from typecv_tk.kernels.geometry import relative_pose
from typecv_tk.results import result
from typecv_tk.sfm.keyframes import Frame
from typecv_tk.sfm.keypoints import Keypoints
from typecv_tk.sfm.matches import Matches
from typecv_tk.sfm.options import Options, for_input
from typecv_tk.sfm.views import Views

USUAL_FOCAL_RATIO = 0.9
# Fields of view from about 120° to 15°.
FOCAL_RATIOS = np.geomspace(0.29, 3.8, 15)
SWEEP_PAIRS = 16
SWEEP_MATCHES = 200
SWEEP_TRIALS = 32
# A pair's cost is known to about this many truncated matches.
SWEEP_NOISE = 2.0
# A long lens fits a stray match or two more in every pair, which must not outvote the usual one.
PRIOR_PER_PAIR = 0.4


@result
class Cameras:
    """View v has `cameras[of_view[v]]`, in analysis pixels.

    A camera is `calibrated` if the user gave it whole, and `guessed` if nothing but the footage
    tells its focal length. That of a video `may_zoom`; one `of_zoom` is for one view of a video.
    """

    cameras: tuple[Camera, ...]
    of_view: np.ndarray
    calibrated: np.ndarray
    guessed: np.ndarray
    may_zoom: np.ndarray
    of_zoom: np.ndarray

    @cached_property
    def _table(self) -> np.ndarray:
        return np.array([list(vars(camera).values()) for camera in self.cameras])

    @property
    def lenses(self) -> np.ndarray:
        return self._table[:, 2:].copy()

    @property
    def sizes(self) -> np.ndarray:
        return self._table[:, :2]

    @property
    def long_sides(self) -> np.ndarray:
        return self.sizes.max(axis=1)

    def split(self, views: np.ndarray) -> "Cameras":
        """With a camera of a zoom added for each of these views, which copies the one it had."""
        if not len(views):
            return self
        of_view, count = self.of_view.copy(), len(views)
        of_view[views] = len(self.cameras) + np.arange(count)
        return Cameras(
            cameras=(*self.cameras, *(self.cameras[number] for number in self.of_view[views])),
            of_view=of_view,
            calibrated=np.append(self.calibrated, [False] * count),
            guessed=np.append(self.guessed, [True] * count),
            may_zoom=np.append(self.may_zoom, [False] * count),
            of_zoom=np.append(self.of_zoom, [True] * count),
        )

    def rays(self, keypoints: Keypoints) -> np.ndarray:
        """The ray of every feature."""
        lens_of = np.repeat(self.of_view, np.diff(keypoints.offsets))
        return rays(self.lenses, lens_of, keypoints.pixels)


def group_cameras(views: Views, options: Options) -> Cameras:
    """One camera for each video, and for the photos of a source that agree in size and EXIF."""
    numbers: dict[tuple[object, ...], int] = {}
    cameras: list[Camera] = []
    flags, of_view = [], []
    for frame, source in zip(views.frames, views.sources, strict=True):
        given = for_input(options.camera, views.source_ids[source])
        ratio = for_input(options.focal_ratio, views.source_ids[source])
        owner = None if options.shared_camera else (source, frame.lens, frame.focal_ratio)
        key = frame.source_size, frame.grey.shape, given, ratio, owner
        if key not in numbers:
            numbers[key] = len(cameras)
            ratio = ratio or frame.focal_ratio
            start = Camera.centered(*frame.source_size, ratio or USUAL_FOCAL_RATIO)
            cameras.append(_fitted(given or start, frame))
            may_zoom = not given and frame.index is not None and not options.shared_camera
            flags.append((given is not None, given is None and ratio is None, may_zoom, False))
        of_view.append(numbers[key])
    return Cameras(tuple(cameras), np.array(of_view), *np.transpose(flags))


def _fitted(camera: Camera, frame: Frame) -> Camera:
    width, height = frame.source_size
    if abs(camera.width / camera.height * height / width - 1) > 0.01:
        raise ValueError(
            f"camera is {camera.width}×{camera.height}, but {frame.file.name} is {width}×{height}"
            " when upright: give a camera of that shape, in a dict if the inputs differ"
        )
    return camera.resized(frame.grey.shape[1], frame.grey.shape[0])


def self_calibrate(
    cameras: Cameras,
    unknown: np.ndarray,
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> Cameras:
    """Give each `unknown` camera the focal length under which its pairs fit a pose best.

    Motion that cannot tell (a straight line, a perfect orbit) leaves the usual one, and bundle
    adjustment takes it from there.
    """
    pair_cameras = cameras.of_view[matches.pairs]
    own = pair_cameras[:, 0] == pair_cameras[:, 1]
    strong = matches.counts >= options.min_matches
    own_counts = np.bincount(pair_cameras[own & strong, 0], minlength=len(cameras.cameras))
    # Cameras that have pairs of their own go first; the rest lean on those, and on each other.
    alone = own_counts < 3
    for swept, usable in [(~alone, own & strong), (alone, strong), (alone, strong)]:
        chosen = np.flatnonzero(swept & unknown)
        pairs = [_telling_pairs(matches, usable & (pair_cameras == c).any(axis=1)) for c in chosen]
        if sum(map(len, pairs)):
            costs = _sweep(cameras, chosen, pairs, views, keypoints, matches, options)
            ratios = dict(zip(chosen.tolist(), map(_best_ratio, costs), strict=True))
            updated = (
                _with_ratio(camera, ratios[number]) if number in ratios else camera
                for number, camera in enumerate(cameras.cameras)
            )
            cameras = replace(cameras, cameras=tuple(updated))
    return cameras


def _telling_pairs(matches: Matches, usable: np.ndarray) -> np.ndarray:
    """An even spread of the better-matched two thirds."""
    pairs = np.flatnonzero(usable)
    pairs = pairs[np.argsort(-matches.counts[pairs], kind="stable")][: (2 * len(pairs) + 2) // 3]
    return pairs[segments.select(np.array([0, len(pairs)]), np.array([0]), SWEEP_PAIRS)[1]]


def _sweep(
    cameras: Cameras,
    chosen: np.ndarray,
    pairs: list[np.ndarray],
    views: Views,
    keypoints: Keypoints,
    matches: Matches,
    options: Options,
) -> list[np.ndarray]:
    """For each chosen camera, the truncated cost of each of its pairs under each focal ratio."""
    counts = [len(item) for item in pairs]
    trials = matches.of_pairs(np.repeat(np.concatenate(pairs), len(FOCAL_RATIOS)), SWEEP_MATCHES)
    swept = np.repeat(np.repeat(chosen, counts), len(FOCAL_RATIOS))[:, None]
    sides = cameras.of_view[trials.pairs]
    focals = cameras.lenses[sides, :2]
    wanted = np.tile(FOCAL_RATIOS, sum(counts))[:, None] * cameras.long_sides[sides]
    zoom = np.where(sides == swept, wanted / focals[..., 0], 1)[..., None]
    contexts = np.pad((focals * zoom).reshape(-1, 4), ((0, 0), (0, 2)))
    problems = trials.problems(
        keypoints, cameras.rays(keypoints), contexts, views.seeds(options.seed)
    )
    problems.rows.reshape(-1, 2, 3)[..., :2] /= np.repeat(zoom, trials.counts, axis=0)
    found = find_consensus(relative_pose, problems, options.max_error_px, SWEEP_TRIALS, 0)
    costs = found.costs.reshape(-1, len(FOCAL_RATIOS)) / options.max_error_px**2
    return np.split(costs, np.cumsum(counts)[:-1])


def _best_ratio(costs: np.ndarray) -> float:
    """The minimum, between the samples, of the pairs' robust votes and a mild prior."""
    logs = np.log(FOCAL_RATIOS)
    excess = costs - costs.min(axis=1, keepdims=True)
    prior = (1 + PRIOR_PER_PAIR * len(costs)) * (logs - np.log(USUAL_FOCAL_RATIO)) ** 2
    votes = np.log1p(excess / SWEEP_NOISE).sum(axis=0) + prior
    around = np.clip(votes.argmin(), 1, len(logs) - 2) + np.arange(-1, 2)
    fine = np.linspace(logs[around[0]], logs[around[2]], 41)
    parabola = np.polynomial.Polynomial.fit(logs[around], votes[around], 2)
    return float(np.exp(fine[parabola(fine).argmin()]))


def _with_ratio(camera: Camera, focal_ratio: float) -> Camera:
    zoom = focal_ratio * max(camera.width, camera.height) / camera.fx
    return replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom)
