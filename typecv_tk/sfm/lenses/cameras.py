"""Groups the views into cameras, and says what the footage may decide of each."""

from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from functools import cached_property

import numpy as np

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.options import Options, for_input

# The focal lengths, over the long side, that calibration tries: about 120° to 15° for a pinhole,
# and from a circle of 220° within a wide frame to 95° for a fisheye.
FOCAL_RATIOS = {"pinhole": np.geomspace(0.29, 3.8, 15), "fisheye": np.geomspace(0.15, 0.6, 8)}
USUAL_FOCAL_RATIOS = {"pinhole": 0.9, "fisheye": 0.4}


class Change(IntEnum):
    """The ways in which a video's camera may change from frame to frame, or from row to row."""

    ZOOM = 0
    STABILIZATION = 1
    ROLLING_SHUTTER = 2


@result
class Cameras:
    """View v has `cameras[of_view[v]]`, in analysis pixels, and was taken at `times[v]` (or NaN).

    A camera is `calibrated` if the user gave it whole, and `guessed` if nothing but the footage
    tells its focal length. If `any_model`, the footage also chooses its lens model. `may_change`
    (C, 3) flags each `Change` that the footage may turn on, and `must_change` those that are given.
    """

    cameras: tuple[Camera, ...]
    of_view: np.ndarray
    times: np.ndarray
    calibrated: np.ndarray
    guessed: np.ndarray
    any_model: np.ndarray
    may_change: np.ndarray
    must_change: np.ndarray

    @classmethod
    def one(cls, camera: Camera, view_count: int, guessed: bool = False) -> "Cameras":
        """A camera that never changes, and keeps its model."""
        never, no = np.zeros((1, len(Change)), bool), np.array([False])
        of_view, times = np.zeros(view_count, int), np.full(view_count, np.nan)
        return cls((camera,), of_view, times, no, np.array([guessed]), no, never, never)

    @cached_property
    def _lenses(self) -> np.ndarray:
        return np.array([camera.lens for camera in self.cameras])

    @property
    def lenses(self) -> np.ndarray:
        return self._lenses.copy()

    @property
    def long_sides(self) -> np.ndarray:
        return lenses.long_sides(self._lenses)

    @property
    def are_pinholes(self) -> np.ndarray:
        return np.array([camera.model == "pinhole" for camera in self.cameras])

    @property
    def lone_guesses(self) -> np.ndarray:
        """Flags the views whose focal length is guessed, and shared with no other view."""
        return self.guessed[self.of_view] & (np.bincount(self.of_view)[self.of_view] == 1)

    def of_views(self, views: np.ndarray) -> "Cameras":
        return replace(self, of_view=self.of_view[views], times=self.times[views])

    def with_cameras(self, found: Mapping[int, Camera]) -> "Cameras":
        """With some of them replaced. A panorama has no unknowns, and no rows to read out."""
        cameras = tuple(found.get(number, camera) for number, camera in enumerate(self.cameras))
        flat = ~lenses.is_panorama(np.array([camera.lens for camera in cameras]))
        return replace(
            self,
            cameras=cameras,
            guessed=self.guessed & flat,
            may_change=self.may_change & flat[:, None],
        )

    def regrouped(self, cameras: tuple[Camera, ...], of_view: np.ndarray) -> "Cameras":
        """Other cameras for the same views. Each takes its flags from the first of its views."""
        old = self.of_view[np.unique(of_view, return_index=True)[1]]
        flags = self.calibrated, self.guessed, self.any_model, self.may_change, self.must_change
        return Cameras(cameras, of_view, self.times, *(own[old] for own in flags)).with_cameras({})

    def rays(self, keypoints: Keypoints) -> np.ndarray:
        """The ray of every feature."""
        lens_of = self.of_view.astype(np.int32).repeat(keypoints.counts)
        return lenses.rays(self._lenses, lens_of, keypoints.pixels)


def group_cameras(views: Views, options: Options) -> Cameras:
    """One camera for each video, and for the photos of a source that agree in size and EXIF."""
    numbers: dict[tuple[object, ...], int] = {}
    cameras: list[Camera] = []
    flags, may_change, must_change, of_view = [], [], [], []
    for frame, source in zip(views.frames, views.sources, strict=True):
        given, ratio, lens, shutter = settings = tuple(
            for_input(setting, views.source_ids[source])
            for setting in (options.camera, options.focal_ratio, options.lens, options.shutter)
        )
        owner = None if options.shared_camera else (source, frame.lens, frame.focal_ratio)
        key = frame.source_size, frame.grey.shape, frame.is_panorama, settings, owner
        if key not in numbers:
            numbers[key] = len(cameras)
            model = None if lens == "auto" else lens
            if given and model not in (None, given.model):
                raise ValueError(
                    f"lens={model!r}, but the camera given for {frame.file.name} is a"
                    f" {given.model} one: leave out one of the two"
                )
            model = model or ("equirectangular" if frame.is_panorama else None)
            ratio = ratio or frame.focal_ratio
            cameras.append(fitted_to(given or _ideal(frame, model or "pinhole", ratio), frame))
            flags.append((bool(given), not given and not ratio, not given and not model))
            is_clip = frame.index is not None and not options.shared_camera
            moves = is_clip and not given
            may_change.append((moves, moves, is_clip and shutter in (None, "auto")))
            must_change.append((False, False, shutter == "rolling"))
        of_view.append(numbers[key])
    times = np.array([frame.time for frame in views.frames], float)
    columns = *np.transpose(flags), np.array(may_change), np.array(must_change)
    return Cameras(tuple(cameras), np.array(of_view), times, *columns).with_cameras({})


def _ideal(frame: Frame, model: str, focal_ratio: float | None) -> Camera:
    if model == "equirectangular":
        return Camera.equirectangular(*frame.source_size)
    return Camera.centered(*frame.source_size, focal_ratio or USUAL_FOCAL_RATIOS[model], model)


def fitted_to(camera: Camera, frame: Frame) -> Camera:
    width, height = frame.source_size
    if abs(camera.width / camera.height * height / width - 1) > 0.01:
        raise ValueError(
            f"camera is {camera.width}×{camera.height}, but {frame.file.name} is {width}×{height}"
            " when upright: give a camera of that shape, in a dict if the inputs differ"
        )
    return camera.resized(frame.grey.shape[1], frame.grey.shape[0])
