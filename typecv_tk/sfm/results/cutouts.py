"""The centred pinhole pictures that trainers get in place of a camera's own."""

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk import lenses
from typecv_tk.camera import Camera
from typecv_tk.results import result

# Each face of the cube, and the turn (about y, then x) that brings it to the front.
FACES = {"front": (0, 0), "right": (-90, 0), "back": (180, 0), "left": (90, 0)}
FACES |= {"up": (0, -90), "down": (0, 90)}
# A pinhole stretches a fisheye's rim, so at this share of its focal length the two pictures have
# about the same mean resolution. It then spans no more than this angle.
FISHEYE_FOCAL_SHARE, MAX_FIELD_DEG = 0.75, 120
MAX_ZOOM = 64


@result
class Cutout:
    """`camera` looks from the same place, turned by `R`. Only a cube's have a `face`."""

    camera: Camera
    R: np.ndarray
    face: str = ""
    zoom: float = 1.0

    def directions(self, pixels: np.ndarray) -> np.ndarray:
        """Of pixels (N, 2), in the source camera's frame, at unit length."""
        own = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(self.camera.K).T
        return own @ self.R / np.linalg.norm(own, axis=1, keepdims=True)


def cutouts_of(camera: Camera, sweeps: np.ndarray, least_zoom: float = 1.0) -> list[Cutout]:
    """A panorama's cube, or else one picture on the camera's axis, zoomed until no edge is blank.

    It is centred and has square pixels, because some readers assume so, whatever a model says.
    `sweeps` (V, 6) are the shutter motions of the camera's views, with the shifts divided by a
    typical depth.
    """
    if lenses.is_panorama(camera.lens):
        turns = Rotation.from_euler("yx", list(FACES.values()), degrees=True).as_matrix().round()
        face = pinhole_of(camera, 1)
        return [Cutout(face, turn, name) for name, turn in zip(FACES, turns, strict=True)]
    sweeps = np.unique(sweeps, axis=0)

    def zoomed(zoom: float) -> Cutout:
        return Cutout(pinhole_of(camera, zoom), np.eye(3), zoom=zoom)

    if _is_filled(zoomed(least_zoom), camera, sweeps):
        return [zoomed(least_zoom)]
    low, high = least_zoom, float(MAX_ZOOM)
    if not _is_filled(zoomed(high), camera, sweeps):
        raise ValueError(f"{camera} cannot be centred: its axis lies outside its picture")
    while high / low > 1.0001:
        middle = (low * high) ** 0.5
        low, high = (low, middle) if _is_filled(zoomed(middle), camera, sweeps) else (middle, high)
    return [zoomed(high)]


def pinhole_of(camera: Camera, zoom: float) -> Camera:
    """That of a cutout with this zoom."""
    if lenses.is_panorama(camera.lens):
        side = max(camera.width // 4, 1)
        return Camera.centered(side, side, 0.5)
    focal, size = min(camera.fx, camera.fy), camera.lens[lenses.SIZE]
    if camera.model != "pinhole":
        focal *= FISHEYE_FOCAL_SHARE
        size = np.minimum(size, 2 * focal * np.tan(np.radians(MAX_FIELD_DEG / 2)))
    width, height = size.astype(int).tolist()
    return Camera(width, height, zoom * focal, zoom * focal, (width - 1) / 2, (height - 1) / 2)


def _is_filled(cutout: Cutout, camera: Camera, sweeps: np.ndarray) -> bool:
    """Whether the cutout's border lies in the source picture, and short of any fold of its lens."""
    lens, along = camera.lens, np.linspace(0, 1, 33)
    sides = [np.column_stack([along, np.full(33, end)]) for end in (0, 1)]
    shares = np.vstack([*sides, *(side[:, ::-1] for side in sides)])
    rays = cutout.directions(shares * (cutout.camera.width - 1, cutout.camera.height - 1))
    pixels = lenses.project(lens, rays)
    is_unfolded = np.abs(camera.rays(pixels) - rays).max() < 1e-4
    rays, pixels = (np.tile(own, (len(sweeps), 1)) for own in (rays, pixels))
    moved = lenses.at_readout(lens, sweeps.repeat(len(shares), axis=0), rays, pixels)
    margins = (
        lens[lenses.SIZE] / 2
        - 0.5
        - np.abs(lenses.project(lens, moved) + 0.5 - lens[lenses.SIZE] / 2)
    )
    return bool(is_unfolded and margins.min() > -1e-6)
