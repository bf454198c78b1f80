"""Reads COLMAP's sparse models, binary or text. Its pixel centres lie at halves.

The images' own file has every pose, so the files of rigs and frames are not needed.
"""

import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Camera
from typecv_tk.errors import InputError
from typecv_tk.io.files import unreadable
from typecv_tk.scene import Scene

_PARTS = ("cameras", "images", "points3D")
# In the order of COLMAP's ids: our model and the parameters' names, or None for what we lack.
_LENSES: dict[str, tuple[str, str] | None] = {
    "SIMPLE_PINHOLE": ("pinhole", "f cx cy"),
    "PINHOLE": ("pinhole", "fx fy cx cy"),
    "SIMPLE_RADIAL": ("pinhole", "f cx cy k1"),
    "RADIAL": ("pinhole", "f cx cy k1 k2"),
    "OPENCV": ("pinhole", "fx fy cx cy k1 k2 p1 p2"),
    "OPENCV_FISHEYE": ("fisheye", "fx fy cx cy k1 k2 k3 k4"),
    "FULL_OPENCV": ("pinhole", "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6"),
    "FOV": None,
    "SIMPLE_RADIAL_FISHEYE": ("fisheye", "f cx cy k1"),
    "RADIAL_FISHEYE": ("fisheye", "f cx cy k1 k2"),
    "THIN_PRISM_FISHEYE": None,
    "RAD_TAN_THIN_PRISM_FISHEYE": None,
    "SIMPLE_DIVISION": None,
    "DIVISION": None,
    "SIMPLE_FISHEYE": ("fisheye", "f cx cy"),
    "FISHEYE": ("fisheye", "fx fy cx cy"),
    "EUCM": None,
    "EQUIRECTANGULAR": ("equirectangular", "w h"),
}
_OBSERVATION = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])  # -1 where it has no point


class Model(NamedTuple):
    """A scene with its views and points in the order of their ids, and each view's image."""

    scene: Scene
    names: list[str]


class _Image(NamedTuple):
    id: int
    pose: Sequence[float]
    camera: int
    name: str
    observations: np.ndarray


def find_models(path: Path) -> list[Path]:
    """The folder if it is a model, or else those numbered within it or within its `sparse`."""
    if not path.is_dir():
        raise unreadable(path, "give the model's folder" if path.exists() else "no such folder")
    for folder in (path, path / "sparse"):
        if _suffix(folder):
            return [folder]
        numbered = (own for own in folder.glob("*") if own.name.isdecimal() and _suffix(own))
        if found := sorted(numbered, key=lambda own: int(own.name)):
            return found
    raise unreadable(
        path, "no COLMAP model: it needs cameras, images and points3D, as .bin or .txt"
    )


def read_model(folder: Path) -> Model:
    """Raises `InputError` for a damaged model, and for a lens that we do not model."""
    suffix = _suffix(folder)
    cameras_file, images_file, points_file = (folder / f"{part}{suffix}" for part in _PARTS)
    is_text = suffix == ".txt"
    try:
        cameras = dict((_text_cameras if is_text else _binary_cameras)(cameras_file))
        images = list((_text_images if is_text else _binary_images)(images_file))
        points = dict((_text_points if is_text else _binary_points)(points_file))
        if not images or not points:
            raise unreadable(folder, "the model has no points: triangulate it first")
        return _model(cameras, sorted(images, key=lambda image: image.id), points)
    except InputError:
        raise
    except OSError as error:
        raise unreadable(Path(error.filename or folder), str(error.strerror)) from error
    except (ValueError, LookupError, OverflowError, struct.error) as error:
        raise unreadable(folder, f"a damaged COLMAP model ({error})") from error


def _suffix(folder: Path) -> str | None:
    whole = (s for s in (".bin", ".txt") if all((folder / f"{p}{s}").is_file() for p in _PARTS))
    return next(whole, None)


def _model(
    cameras: dict[int, Camera], images: Sequence[_Image], points: dict[int, Sequence[float]]
) -> Model:
    used, view_cameras = np.unique([image.camera for image in images], return_inverse=True)
    if missing := set(used.tolist()) - set(cameras):
        raise ValueError(f"it has no camera {min(missing)}")
    numbers = np.array([image.pose for image in images])
    rotations = Rotation.from_quat(numbers[:, :4], scalar_first=True).as_matrix()
    point_ids = np.array(sorted(points), np.int64)
    seen = [image.observations[image.observations["point"] >= 0] for image in images]
    table = np.concatenate(seen)
    views = np.repeat(np.arange(len(images)), list(map(len, seen)))
    # Tools that filter a cloud often leave the images' references to it as they were.
    known = np.isin(table["point"], point_ids)
    scene = Scene(
        tuple(cameras[camera] for camera in used.tolist()), view_cameras,
        np.dstack([rotations, numbers[:, 4:]]), np.array([points[i] for i in point_ids.tolist()]),
        views[known], point_ids.searchsorted(table["point"][known]), table["pixel"][known] - 0.5,
    )  # fmt: skip
    return Model(scene, [image.name for image in images])


def _lens(file: Path, number: int, name: str) -> tuple[str, list[str]]:
    if (lens := _LENSES.get(name)) is None:
        known = ", ".join(own for own in _LENSES if _LENSES[own])
        raise unreadable(
            file,
            f"camera {number} has the lens model {name}, which is not one of ours ({known}):"
            " read what COLMAP's image_undistorter makes of the model",
        )
    return lens[0], lens[1].split()


def _camera(model: str, width: int, height: int, values: dict[str, float]) -> Camera:
    if model == "equirectangular":
        return Camera.equirectangular(width, height)
    if "f" in values:
        values |= {"fx": values["f"], "fy": values["f"]}
    values |= {"cx": values["cx"] - 0.5, "cy": values["cy"] - 0.5}
    return Camera.estimated(width=width, height=height, model=model, **values)


def _unpack(stream: BinaryIO, layout: str) -> tuple:
    return struct.unpack(layout, stream.read(struct.calcsize(layout)))


def _binary_cameras(file: Path) -> Iterator[tuple[int, Camera]]:
    with file.open("rb") as stream:
        for _ in range(*_unpack(stream, "<Q")):
            number, kind, width, height = _unpack(stream, "<IiQQ")
            name = dict(enumerate(_LENSES)).get(kind, f"number {kind}")
            model, names = _lens(file, number, name)
            values = dict(zip(names, _unpack(stream, f"<{len(names)}d"), strict=True))
            yield number, _camera(model, width, height, values)


def _binary_images(file: Path) -> Iterator[_Image]:
    content, at = file.read_bytes(), 8
    for _ in range(*struct.unpack_from("<Q", content)):
        number, *pose, camera = struct.unpack_from("<I7dI", content, at)
        end = content.index(b"\0", at + 64)
        (count,) = struct.unpack_from("<Q", content, end + 1)
        observations = np.frombuffer(content, _OBSERVATION, count, end + 9)
        yield _Image(number, pose, camera, os.fsdecode(content[at + 64 : end]), observations)
        at = end + 9 + observations.nbytes


def _binary_points(file: Path) -> Iterator[tuple[int, Sequence[float]]]:
    content, at, head = file.read_bytes(), 8, struct.Struct("<q3d11xQ")
    for _ in range(*struct.unpack_from("<Q", content)):
        number, *place, length = head.unpack_from(content, at)
        yield number, place
        at += head.size + 8 * length


def _lines(file: Path) -> Iterator[str]:
    """Blank ones too, since an image without observations has one."""
    with file.open(encoding="utf-8-sig", errors="surrogateescape") as stream:
        yield from (line.strip() for line in stream if not line.lstrip().startswith("#"))


def _text_cameras(file: Path) -> Iterator[tuple[int, Camera]]:
    for number, name, width, height, *given in map(str.split, filter(None, _lines(file))):
        model, names = _lens(file, int(number), name)
        if len(given) != len(names):
            raise ValueError(f"camera {number} has {len(given)} of {name}'s {len(names)} numbers")
        values = dict(zip(names, map(float, given), strict=True))
        yield int(number), _camera(model, int(width), int(height), values)


def _text_images(file: Path) -> Iterator[_Image]:
    lines = _lines(file)
    for line in filter(None, lines):
        number, qw, qx, qy, qz, x, y, z, camera, name = line.split(maxsplit=9)
        words = next(lines, "").split()
        observations = np.empty(len(words) // 3, _OBSERVATION)
        observations["pixel"] = np.array(words, float).reshape(-1, 3)[:, :2]
        observations["point"] = list(map(int, words[2::3]))
        pose = list(map(float, (qw, qx, qy, qz, x, y, z)))
        yield _Image(int(number), pose, int(camera), name, observations)


def _text_points(file: Path) -> Iterator[tuple[int, Sequence[float]]]:
    for line in filter(None, _lines(file)):
        number, x, y, z = line.split(maxsplit=4)[:4]
        yield int(number), (float(x), float(y), float(z))
