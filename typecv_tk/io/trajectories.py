"""Cameras as NeRF trainers and trajectory tools take them. Both formats hold world from camera."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Camera, Pose


def write_transforms(
    path: Path,
    cameras: Sequence[Camera],
    poses: Sequence[Pose],
    image_paths: Sequence[str],
    ply_path: str,
) -> None:
    """Nerfstudio's `transforms.json`: OpenGL's axes, and pixel centres at halves."""
    frames = []
    for camera, pose, image_path in zip(cameras, poses, image_paths, strict=True):
        world_from_camera = np.eye(4)
        world_from_camera[:3] = np.column_stack([pose.R.T * (1, -1, -1), pose.center])
        frames.append(
            {"file_path": image_path, "w": camera.width, "h": camera.height}
            | {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx + 0.5, "cy": camera.cy + 0.5}
            | {"transform_matrix": world_from_camera.tolist()}
        )
    no_distortion = dict.fromkeys(("k1", "k2", "p1", "p2"), 0.0)
    content = {
        "camera_model": "OPENCV",
        **no_distortion,
        "ply_file_path": ply_path,
        "frames": frames,
    }
    path.write_text(json.dumps(content, indent=1) + "\n")


def write_tum(path: Path, times_s: Sequence[float], poses: Sequence[Pose]) -> None:
    """A line for each pose: `timestamp tx ty tz qx qy qz qw`."""
    quaternions = Rotation.from_matrix([pose.R.T for pose in poses]).as_quat()
    table = np.column_stack([times_s, [pose.center for pose in poses], quaternions])
    np.savetxt(path, table, ["%.6f"] + ["%.17g"] * 7, header="timestamp tx ty tz qx qy qz qw")
