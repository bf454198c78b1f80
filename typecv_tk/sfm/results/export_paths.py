"""The cameras' paths, for trajectory tools and for 3D programs."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from typecv_tk.camera import Camera, Pose
from typecv_tk.io.decoding import Video
from typecv_tk.io.gltf import Take
from typecv_tk.io.trajectories import write_tum
from typecv_tk.sfm.posing.anchors import Anchors
from typecv_tk.sfm.posing.paths import Trajectory

# Over frames without a pose, the camera waits until so many frames before the next that has one.
JUMP_FRAMES = 0.5


def keyframe_path(anchors: Anchors) -> Trajectory:
    frames, poses = anchors.indices, tuple(map(Pose.from_matrix, anchors.poses))
    ok, cameras = np.ones(len(frames), bool), tuple(anchors.cameras)
    facts = frames, anchors.times, ok, poses, cameras, anchors.viewpoints["motion"]
    return Trajectory(anchors.source, anchors.map, *facts)


def write_path(file: Path, path: Trajectory) -> None:
    write_tum(file, path.times[path.ok].tolist(), list(filter(None, path.poses)))


def take_of(name: str, path: Trajectory, video: Path, shown: Callable[[Camera], Camera]) -> Take:
    """Timed from the video's first frame. It jumps over the frames that have no pose, where a
    glide would pass for one. `shown` gives the camera of the exported picture."""
    with Video(video) as opened:
        start_s, frame_rate = next(opened.pictures()).time, opened.frame_rate
    frames, times_s = path.frames[path.ok], path.times[path.ok] - start_s
    gaps = np.flatnonzero(np.diff(frames) > 1)
    leads_s = JUMP_FRAMES * (np.diff(times_s) / np.diff(frames))[gaps]
    keys = np.insert(np.arange(len(frames)), gaps + 1, gaps)
    times_s = np.insert(times_s, gaps + 1, times_s[gaps + 1] - leads_s)
    poses = np.array([pose.matrix for pose in filter(None, path.poses)])
    cameras = list(filter(None, path.cameras))
    known = {camera: shown(camera) for camera in set(cameras)}
    return Take(name, poses[keys], [known[cameras[key]] for key in keys], times_s, frame_rate)
