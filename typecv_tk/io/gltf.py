"""Points and cameras as binary glTF, whose world has +y up and whose cameras look down -z."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Camera, centers

_FROM_WORLD = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
_POINTER = "KHR_animation_pointer"
# The clipping planes, in spreads of the points.
_NEAR, _FAR = 1e-3, 1e4
# glTF holds single precision, so a scene further from the origin than so many spreads is shifted.
_MAX_SPREADS_AWAY = 100


class Take(NamedTuple):
    """A camera's poses (N, 3, 4) at rising times from zero, or its one pose if it has no times.

    It moves steadily between them. Only the `K` of its `cameras` counts.
    """

    name: str
    poses: np.ndarray
    cameras: Sequence[Camera]
    times_s: np.ndarray | None = None
    frame_rate: float | None = None


def write_scene(path: Path, points: np.ndarray, colors: np.ndarray, takes: Sequence[Take]) -> None:
    """Points (N, 3) with sRGB bytes, in a world with +z up.

    glTF has no picture size or principal point, so a camera's `extras` hold them.
    """
    import pygltflib as gl

    file, blob = gl.GLTF2(asset=gl.Asset(generator="typecv-tk")), bytearray()

    def stored(values: np.ndarray, is_vertex: bool = False) -> int:
        rows = np.asarray(values, "<f4").reshape(len(values), -1)
        target = gl.ARRAY_BUFFER if is_vertex else None
        view = gl.BufferView(buffer=0, byteOffset=len(blob), byteLength=rows.nbytes, target=target)
        blob.extend(rows.tobytes())
        accessor = gl.Accessor(
            bufferView=_added(file.bufferViews, view), componentType=gl.FLOAT, count=len(rows),
            type={1: gl.SCALAR, 3: gl.VEC3, 4: gl.VEC4}[rows.shape[1]],
            min=rows.min(axis=0).tolist(), max=rows.max(axis=0).tolist(),
        )  # fmt: skip
        return _added(file.accessors, accessor)

    middle = np.median(points, axis=0)
    spread = float(np.median(np.linalg.norm(points - middle, axis=1))) or 1.0
    origin = middle if np.linalg.norm(middle) > _MAX_SPREADS_AWAY * spread else np.zeros(3)
    attributes = gl.Attributes(
        POSITION=stored((points - origin) @ _FROM_WORLD.T, True),
        COLOR_0=stored(_linear(np.arange(256) / 255)[colors], True),
    )
    cloud = gl.Mesh(name="points", primitives=[gl.Primitive(attributes=attributes, mode=gl.POINTS)])
    file.nodes.append(gl.Node(name="points", mesh=_added(file.meshes, cloud)))

    # Importers play one animation at a time, so all the cameras share one.
    animation = gl.Animation(name="cameras")

    def animate(times: int, values: np.ndarray, **target: Any) -> None:
        sampler = _added(
            animation.samplers, gl.AnimationSampler(input=times, output=stored(values))
        )
        aim = gl.AnimationChannelTarget(**target)
        animation.channels.append(gl.AnimationChannel(sampler=sampler, target=aim))

    for take in takes:
        places, turns = (centers(take.poses) - origin) @ _FROM_WORLD.T, _turns(take.poses)
        angles = np.array([2 * np.arctan(c.height / 2 / c.fy) for c in take.cameras])
        first = take.cameras[0]
        frustum = gl.Perspective(
            aspectRatio=first.width / first.fx / (first.height / first.fy), yfov=float(angles[0]),
            znear=_NEAR * spread, zfar=_FAR * spread,
        )  # fmt: skip
        lens = gl.Camera(name=take.name, type=gl.PERSPECTIVE, perspective=frustum)
        lens.extras = _extras(take)
        node = gl.Node(name=take.name, camera=_added(file.cameras, lens))
        node.translation, node.rotation = places[0].tolist(), turns[0].tolist()
        number = _added(file.nodes, node)
        if take.times_s is not None:
            times = stored(take.times_s)
            animate(times, places, node=number, path="translation")
            animate(times, turns, node=number, path="rotation")
            if np.ptp(angles):
                pointer = {_POINTER: {"pointer": f"/cameras/{node.camera}/perspective/yfov"}}
                animate(times, angles, path="pointer", extensions=pointer)
                file.extensionsUsed = [_POINTER]

    root = gl.Node(name="map", children=list(range(len(file.nodes))))
    root.translation = (_FROM_WORLD @ origin).tolist()
    file.scene = _added(file.scenes, gl.Scene(nodes=[_added(file.nodes, root)]))
    file.animations = [animation] if animation.channels else []
    file.buffers = [gl.Buffer(byteLength=len(blob))]
    file.set_binary_blob(blob)
    path.write_bytes(b"".join(file.save_to_bytes()))


def _added(items: list[Any], item: object) -> int:
    items.append(item)
    return len(items) - 1


def _linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def _turns(poses: np.ndarray) -> np.ndarray:
    """Quaternions whose signs follow on, for importers that interpolate each component."""
    matrices = _FROM_WORLD @ poses[:, :, :3].swapaxes(1, 2) * (1, -1, -1)
    turns = Rotation.from_matrix(matrices).as_quat()
    turns[1:] *= np.where((turns[1:] * turns[:-1]).sum(axis=1) < 0, -1, 1).cumprod()[:, None]
    return turns


def _extras(take: Take) -> dict[str, Any]:
    """The lens at the first key, or at every key if it changes."""
    first, changes = take.cameras[0], len(set(take.cameras)) > 1
    keys = slice(None if changes else 1)
    times_s = np.zeros(1) if take.times_s is None else take.times_s
    extras: dict[str, Any] = {"width": first.width, "height": first.height}
    extras["frame_rate"] = take.frame_rate
    for name in ("fx", "fy", "cx", "cy"):
        extras[name] = [getattr(camera, name) for camera in take.cameras[keys]]
    return extras | {"times": times_s[keys].tolist()}
