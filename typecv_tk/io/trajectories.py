"""Cameras as NeRF trainers and trajectory tools take them. Both formats hold world from camera."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Camera, Pose

_NERFSTUDIO_MODELS = {
    "pinhole": ("OPENCV", ("k1", "k2", "k3", "p1", "p2")),
    "fisheye": ("OPENCV_FISHEYE", ("k1", "k2", "k3", "k4")),
    "equirectangular": ("EQUIRECTANGULAR", ()),
}


def fits_transforms(cameras: Sequence[Camera]) -> bool:
    """Nerfstudio takes one lens model for a whole file, and no rational distortion."""
    is_rational = any(camera.dist[5:].any() for camera in cameras)
    return len({camera.model for camera in cameras}) == 1 and not is_rational


def write_transforms(
    path: Path,
    cameras: Sequence[Camera],
    poses: Sequence[Pose],
    image_paths: Sequence[str],
    ply_path: str,
    mask_paths: Sequence[str] = (),
) -> None:
    """Nerfstudio's `transforms.json`: OpenGL's axes, and pixel centres at halves."""
    frames, (model, coefficients) = [], _NERFSTUDIO_MODELS[cameras[0].model]
    distorted = any(camera.dist.any() for camera in cameras)
    for camera, pose, image_path in zip(cameras, poses, image_paths, strict=True):
        world_from_camera = np.eye(4)
        world_from_camera[:3] = np.column_stack([pose.R.T * (1, -1, -1), pose.center])
        # It measures a panorama's focal lengths in pixels to a half turn.
        fx, fy = np.multiply((camera.fx, camera.fy), 1 if coefficients else np.pi)
        frames.append(
            {"file_path": image_path, "w": camera.width, "h": camera.height}
            | {"fl_x": fx, "fl_y": fy, "cx": camera.cx + 0.5, "cy": camera.cy + 0.5}
            | {name: getattr(camera, name) for name in coefficients if distorted}
            | {"transform_matrix": world_from_camera.tolist()}
        )
    for frame, mask_path in zip(frames, mask_paths, strict=bool(mask_paths)):
        frame["mask_path"] = mask_path
    no_distortion = {} if distorted else dict.fromkeys(("k1", "k2", "p1", "p2"), 0.0)
    content = {
        "camera_model": model,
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
