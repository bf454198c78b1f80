"""The sample clips: their cameras and paths, and their video files."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import platformdirs

from typecv_tk import checks
from typecv_tk.camera import Camera, Pose
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.video_writer import write_video
from typecv_tk.results import result
from typecv_tk.samples.rendering import look_at, render

# Raise this whenever the footage changes, so that no stale file is taken for it.
VERSION = 1
NAMES = ("orbit", "ascent", "lateral", "tower")
FPS = 8


@result
class Clip:
    """Footage with its true camera and poses. Frame i is shown at i / fps seconds."""

    name: str
    scene: str
    camera: Camera
    poses: tuple[Pose, ...]
    fps: float

    def frames(self) -> np.ndarray:
        """Render the clip: RGB (N, H, W, 3)."""
        return render(self.scene, self.camera, self.poses)


def _around(degrees: float, radius: float, z: float) -> tuple[float, float, float]:
    return radius * np.cos(np.radians(degrees)), radius * np.sin(np.radians(degrees)), z


def _orbit(t: float) -> Pose:
    return look_at(_around(-140 + 100 * t, 9, 3.2 + 0.4 * np.sin(5 * t)), (0, 0, 1.45))


def _ascent(t: float) -> Pose:
    return look_at(_around(-115 + 20 * t, 8.5 - 1.5 * t * t, 2 + 5 * t), (0, 0, 1.5 - 0.4 * t))


def _lateral(t: float) -> Pose:
    x = -1.5 + 7 * t
    return look_at((x, -9.5 + 0.5 * np.sin(3 * t), 2.6), (0.45 * x - 0.6, 0, 1.2))


def _tower(t: float) -> Pose:
    return look_at(_around(-115 + 60 * t, 9.5, 3 + 1.2 * t), (0, 0, 2))


# Scene, path over 0..1, frame count, focal ratio and k1.
_SHOTS = {
    "orbit": ("rock", _orbit, 41, 0.85, -0.05),
    "ascent": ("rock", _ascent, 25, 0.75, -0.08),
    "lateral": ("rock", _lateral, 25, 1.0, 0.03),
    "tower": ("tower", _tower, 25, 0.8, -0.03),
}


def clip(name: str, *, size: tuple[int, int] = (640, 360), frame_count: int | None = None) -> Clip:
    """The clip "orbit", "ascent" or "lateral" of the rock, or "tower". Nothing is rendered yet.

    `size` is (width, height). Any `frame_count` spans the same path.
    """
    scene, path, count, focal_ratio, k1 = _SHOTS[checks.choice("name", name, NAMES)]
    if np.shape(size) != (2,):
        raise ValueError(f"size={size!r}: give (width, height)")
    width, height = (checks.integer("size", side, 1) for side in size)
    if frame_count is not None:
        count = checks.integer("frame_count", frame_count, 1)
    camera = replace(Camera.centered(width, height, focal_ratio), k1=k1)
    return Clip(name, scene, camera, tuple(map(path, np.linspace(0, 1, count))), FPS)


def videos(folder: PathLike | None = None, names: Iterable[str] = NAMES) -> list[Path]:
    """The clips as files `<name>.mp4` in `folder`, by default in the user's cache.

    A sample that is already there is reused. Any other file of that name raises `FileExistsError`.
    """
    wanted = [names] if isinstance(names, str) else list(names)
    if folder is None:
        folder = platformdirs.user_cache_path("typecv-tk") / f"samples-{VERSION}"
    root = as_path("folder", folder)
    paths = [root / f"{checks.choice('names', name, NAMES)}.mp4" for name in wanted]
    for path in paths:
        if path.exists() and not _is_sample(path):
            raise FileExistsError(f"{path} is not this version's sample: move it, or change folder")
    for path in paths:
        if not path.exists():
            write_video(path, clip(path.stem).frames(), fps=FPS, comment=_comment(path))
    return paths


def _comment(path: Path) -> str:
    return f"typecv-tk sample {path.stem}, version {VERSION}"


def _is_sample(path: Path) -> bool:
    try:
        with av.open(path.absolute(), metadata_errors="replace") as container:
            return container.metadata.get("comment") == _comment(path)
    except av.FFmpegError:
        return False
