"""Pictures of the sample worlds from any camera, and the true geometry behind each pixel."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose
from typecv_tk.kernels import render as casting
from typecv_tk.kernels import shading
from typecv_tk.kernels.lenses.columns import Lens
from typecv_tk.kernels.types import f32, i32, mat3, u8, vec3, vec4
from typecv_tk.runtime import backend, download, empty, on_device, upload
from typecv_tk.samples.scenes import RADIUS, SCENES

_SUN_DISTANCE = 200.0
_SUN_CAMERA = Camera.centered(1024, 1024, _SUN_DISTANCE / (2 * RADIUS))


def look_at(center: ArrayLike, target: ArrayLike) -> Pose:
    """The level camera at `center` that looks at `target`. Looking straight down, +y is up."""
    eye, aim = _position("center", center), _position("target", target)
    if (eye == aim).all():
        raise ValueError(f"target={aim.tolist()} is the camera's centre: give another point")
    forward = (aim - eye) / np.linalg.norm(aim - eye)
    right = np.cross(forward, (0, 0, 1) if forward[:2].any() else (0, 1, 0))
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(forward, right), forward])
    return Pose(rotation, -rotation @ eye)


@on_device
def render(scene: str, camera: Camera, poses: Iterable[Pose]) -> np.ndarray:
    """RGB frames (N, H, W, 3) of "rock" or "tower". Both stand at the origin, with +z up."""
    poses = _checked(scene, camera, poses)
    world, tracer = SCENES[scene](), _Tracer(scene, camera)
    sun, sun_ranges = _sun_view(scene, backend())
    looks = (
        upload(world.paints, vec3),
        upload(world.octaves, f32),
        vec3(sun.center),
        mat3(_SUN_CAMERA.K @ sun.R),
        upload(sun_ranges, f32),
    )
    frames = np.empty((len(poses), camera.height, camera.width, 3), np.uint8)
    image = empty(frames.shape[1:], u8)
    for index, pose in enumerate(poses):
        shading.shade(*tracer.trace(pose), *looks, image)
        frames[index] = download(image)
    return frames


@on_device
def points(scene: str, camera: Camera, poses: Iterable[Pose]) -> np.ndarray:
    """The world point (N, H, W, 3) at the centre of each pixel; NaN in the sky."""
    poses = _checked(scene, camera, poses)
    tracer = _Tracer(scene, camera)
    rays = download(tracer.rays)[:-1, :-1]
    found = np.empty((len(poses), *rays.shape))
    for index, pose in enumerate(poses):
        tracer.trace(pose)
        ranges = np.where(download(tracer.hits) == casting.SKY, np.nan, download(tracer.ranges))
        found[index] = pose.center + ranges[..., None] * (rays @ pose.R)
    return found


class _Tracer:
    """One scene and one camera on the device, with the buffers that their frames share."""

    def __init__(self, scene: str, camera: Camera):
        world, size = SCENES[scene](), (camera.height, camera.width)
        self.solids = upload(world.balls, vec4), upload(world.planes, f32)
        # One more row and column give every pixel a neighbour to measure its width by.
        self.rays = empty((camera.height + 1, camera.width + 1), vec3)
        casting.pixel_rays(upload([camera.lens], Lens), self.rays)
        tiles = tuple(-(-side // casting.TILE) for side in size)
        lists = (*tiles, len(world.balls))
        self.tiles = empty(tiles, i32), empty(lists, i32), empty(lists, f32)
        self.hits, self.ranges = empty(size, i32), empty(size, f32)

    def trace(self, pose: Pose) -> tuple[Any, ...]:
        """Fill `hits` and `ranges`, and give the arguments with which `shade` begins."""
        view = (*self.solids, self.rays, mat3(pose.R.T), vec3(pose.center), *self.tiles)
        casting.cull(*view)
        casting.trace(*view, self.hits, self.ranges)
        return *view, self.hits, self.ranges


@functools.cache
def _sun_view(scene: str, backend_name: str) -> tuple[Pose, np.ndarray]:
    """The sun's pose and the ranges that it sees. Kept for each backend, as their bits differ."""
    pose = look_at(_SUN_DISTANCE * SCENES[scene]().to_sun, (0, 0, 0))
    tracer = _Tracer(scene, _SUN_CAMERA)
    tracer.trace(pose)
    return pose, download(tracer.ranges)


def _checked(scene: str, camera: Camera, poses: Iterable[Pose]) -> list[Pose]:
    checks.choice("scene", scene, SCENES)
    if not isinstance(camera, Camera):
        raise ValueError(f"camera={camera!r}: give a tk.Camera")
    if not isinstance(poses, Iterable):
        raise ValueError(f"poses={poses!r}: give a list of tk.Pose")
    listed = list(poses)
    for index, pose in enumerate(listed):
        if not isinstance(pose, Pose):
            raise ValueError(f"poses[{index}] is a {type(pose).__name__}: give a tk.Pose")
        if pose.center[2] <= 0:
            raise ValueError(
                f"poses[{index}] is at z={pose.center[2]:g}: raise it above the ground"
            )
    return listed


def _position(name: str, value: ArrayLike) -> np.ndarray:
    position = checks.real_array(name, value)
    if position.shape != (3,):
        raise ValueError(f"{name} has shape {position.shape}: give (x, y, z)")
    return position.astype(np.float64)
