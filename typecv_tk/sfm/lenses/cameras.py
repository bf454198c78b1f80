"""Groups the views into cameras."""

from functools import cached_property

import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.geometry.coordinates import rays
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.options import Options, for_input

USUAL_FOCAL_RATIO = 0.9
# Fields of view from about 120° to 15°.
FOCAL_RATIOS = np.geomspace(0.29, 3.8, 15)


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

    def split(self, views: np.ndarray, each: bool = True) -> "Cameras":
        """With these views moved to copies of their cameras: one of a zoom for `each`, or else one
        for them all, which may zoom in its turn."""
        if not len(views):
            return self
        originals = self.of_view[views if each else views[:1]]
        of_view, count = self.of_view.copy(), len(originals)
        of_view[views] = len(self.cameras) + np.arange(count)
        return Cameras(
            cameras=(*self.cameras, *(self.cameras[number] for number in originals)),
            of_view=of_view,
            calibrated=np.append(self.calibrated, [False] * count),
            guessed=np.append(self.guessed, [True] * count),
            may_zoom=np.append(self.may_zoom, [not each] * count),
            of_zoom=np.append(self.of_zoom, [each] * count),
        )

    def rays(self, keypoints: Keypoints) -> np.ndarray:
        """The ray of every feature."""
        lens_of = self.of_view.astype(np.int32).repeat(keypoints.counts)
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
