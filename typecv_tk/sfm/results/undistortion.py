"""Turns a map's pictures and observations into those of global-shutter pinholes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, reduce

import cv2
import numpy as np
from scipy import ndimage

from typecv_tk import lenses, segments
from typecv_tk.camera import Camera
from typecv_tk.scene import Scene
from typecv_tk.sfm.results.cutouts import Cutout, cutouts_of
from typecv_tk.sfm.results.maps import View

# A lens bends so little over this many pixels that the places between are interpolated.
GRID_STEP_PX = 4
# A rolling shutter's skew depends on depth, which is averaged over cells, so many to a long side.
DEPTH_CELLS = 16
# The places of the last cameras are kept for their next views, as several threads write at once.
CAMERAS_HELD, BYTES_HELD = 32, 1 << 30


class Undistortion:
    """The `cutouts` of each view of a scene, and how to fill them.

    The views of each of the `videos` share one zoom, so that their pictures play steadily.
    """

    def __init__(self, scene: Scene, videos: Sequence[np.ndarray] = ()):
        self._scene, views = scene, scene.observed_views
        sweeps = scene.view_motions.copy()
        if scene.motions is not None:
            counts = np.maximum(np.bincount(views, minlength=len(sweeps)), 1)
            sweeps[:, 3:] *= (np.bincount(views, self._inverse_ranges, len(sweeps)) / counts)[
                :, None
            ]

        def cut(number: int, least_zoom: float) -> list[Cutout]:
            own = sweeps[scene.view_cameras == number]
            return cutouts_of(scene.cameras[number], own, least_zoom)

        zooms = np.ones(len(scene.cameras))
        for cameras in (np.unique(scene.view_cameras[own]) for own in videos):
            if len(cameras) > 1:
                zooms[cameras] = reduce(lambda zoom, n: cut(n, zoom)[0].zoom, cameras, 1.0)
        self._of_camera = list(map(cut, range(len(zooms)), zooms.tolist()))
        self.cutouts = [self._of_camera[number] for number in scene.view_cameras]
        self._latest: dict[int, list[np.ndarray]] = {}

    def scene(self) -> Scene:
        """With a view for each cutout. What a fisheye saw beyond its cutout is left out."""
        scene, views = self._scene, self._scene.observed_views
        rays = lenses.rays(scene.lenses, scene.view_cameras[views], scene.pixels)
        if scene.motions is not None:
            seen_by = scene.lenses[scene.view_cameras[views]], scene.motions[views]
            moved = lenses.at_readout(*seen_by, self._in_camera, scene.pixels)
            lengths = np.linalg.norm(rays, axis=1) / np.linalg.norm(moved, axis=1)
            rays -= lengths[:, None] * (moved - self._in_camera)

        every = [cutout for own in self._of_camera for cutout in own]
        first_cutouts = segments.offsets_of(list(map(len, self._of_camera)))
        first_views = segments.offsets_of(list(map(len, self.cutouts)))
        faces, pixels = np.zeros(len(views), int), np.zeros((len(views), 2))
        kept = np.zeros(len(views), bool)
        offsets, order = segments.group_by(scene.view_cameras[views], len(scene.cameras))
        for camera, own, rows in zip(
            scene.cameras, self._of_camera, np.split(order, offsets[1:-1]), strict=True
        ):
            turns, ideal = np.array([cutout.R for cutout in own]), own[0].camera
            faces[rows] = (rays[rows] @ turns[:, 2].T).argmax(axis=1)
            turned = np.einsum("nij,nj->ni", turns[faces[rows]], rays[rows])
            pixels[rows] = ideal.project(turned)
            inside = (
                np.abs(pixels[rows] - (ideal.cx, ideal.cy)) <= ideal.lens[lenses.SIZE] / 2
            ).all(axis=1)
            kept[rows] = (turned[:, 2] > 0) & (inside | (camera.model == "pinhole"))
        view_cameras = segments.select(first_cutouts, scene.view_cameras)[1]
        turns = np.array([cutout.R for cutout in every])[view_cameras]
        return Scene(
            tuple(cutout.camera for cutout in every), view_cameras,
            turns @ scene.poses[segments.owners(first_views)], scene.points,
            (first_views[views] + faces)[kept], scene.observed_points[kept], pixels[kept],
        )  # fmt: skip

    def redrawn(self, view: int, picture: np.ndarray) -> list[np.ndarray]:
        """A view's cutouts. It launches no kernel, so any thread may call it."""
        number = int(self._scene.view_cameras[view])
        camera, is_still = self._scene.cameras[number], not self._scene.view_motions[view].any()
        if not is_still or (places := self._latest.get(number)) is None:
            places = [self._places(view, camera, cutout) for cutout in self.cutouts[view]]
            if is_still:
                held = np.clip(BYTES_HELD // sum(own.nbytes for own in places), 1, CAMERAS_HELD)
                self._latest = dict([*self._latest.items(), (number, places)][-held:])
        border = cv2.BORDER_WRAP if lenses.is_panorama(camera.lens) else cv2.BORDER_REPLICATE
        return [cv2.remap(picture, own, None, cv2.INTER_CUBIC, borderMode=border) for own in places]

    def _places(self, view: int, camera: Camera, cutout: Cutout) -> np.ndarray:
        """Where each pixel (H, W, 2) of a cutout lies in the source picture."""
        lens, motion = camera.lens, self._scene.view_motions[view]
        # Across a panorama's seam and round its poles, places cannot be interpolated.
        step = 1 if lenses.is_panorama(lens) else GRID_STEP_PX
        width, height = cutout.camera.width, cutout.camera.height
        x, y = (lenses.zoomed(np.arange(-1, side // step + 2), step) for side in (width, height))
        rays = cutout.directions(np.dstack(np.meshgrid(x, y)).reshape(-1, 2))
        places = lenses.project(lens, rays)
        if motion.any():
            points = rays / self._inverse_ranges_at(view, lens, places)[:, None]
            for _ in range(2):  # the row decides the time, and the time the row
                places = lenses.project(lens, lenses.at_readout(lens, motion, points, places))
        if lenses.is_panorama(lens):  # it wraps sideways only
            places[:, 1] = places[:, 1].clip(0, camera.height - 1)
        grid = places.astype(np.float32).reshape(len(y), len(x), 2)
        return cv2.resize(grid, None, fx=step, fy=step)[
            step : step + height, step : step + width
        ].copy()

    @cached_property
    def _in_camera(self) -> np.ndarray:
        return self._scene.in_camera()

    @cached_property
    def _inverse_ranges(self) -> np.ndarray:
        return 1 / np.linalg.norm(self._in_camera, axis=1)

    @cached_property
    def _by_view(self) -> Sequence[np.ndarray]:
        offsets, order = segments.group_by(self._scene.observed_views, len(self.cutouts))
        return np.split(order, offsets[1:-1])

    def _inverse_ranges_at(self, view: int, lens: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        """A smooth average of those of the points that a view sees nearby."""
        own, cell_px = self._by_view[view], lenses.long_sides(lens) / DEPTH_CELLS
        values, edges = self._inverse_ranges[own], [np.arange(DEPTH_CELLS + 1)] * 2
        cells = self._scene.pixels[own] / cell_px
        sums, counts = (
            ndimage.gaussian_filter(np.histogramdd(cells, edges, weights=weights)[0], 0.7)
            for weights in (values, None)
        )
        means = (sums + 0.01 * np.median(values if len(own) else self._inverse_ranges)) / (
            counts + 0.01
        )
        return ndimage.map_coordinates(means, pixels.T / cell_px - 0.5, order=1, mode="nearest")


def videos_of(views: Sequence[View]) -> list[np.ndarray]:
    """Which of the views each video has."""
    sources = np.array([-1 if view.frame is None else view.source for view in views])
    return [np.flatnonzero(sources == source) for source in np.unique(sources[sources >= 0])]


def as_taken(scene: Scene) -> Scene:
    """The scene as COLMAP's own models hold it, which know no shutter, no ray behind a fisheye, and
    no seam in a panorama: observations that would need those last two are left out."""
    points, rows = scene.in_camera(), scene.lenses[scene.view_cameras[scene.observed_views]]
    on_its_side = (
        np.abs(lenses.project(rows, points) - scene.pixels)[:, 0] < rows[:, lenses.SIZE][:, 0] / 2
    )
    kept = np.where(lenses.is_panorama(rows), on_its_side, points[:, 2] > 0)
    observations = {
        n: getattr(scene, n)[kept] for n in ("observed_views", "observed_points", "pixels")
    }
    return replace(scene, motions=None, **observations)
