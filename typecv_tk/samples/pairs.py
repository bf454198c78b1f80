"""Image pairs and sequences whose motion is known exactly."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from typecv_tk import checks
from typecv_tk.results import result
from typecv_tk.samples.clips import clip
from typecv_tk.samples.rendering import points, render

MOTIONS = ("shift", "turn", "layers", "dart", "rock")


@result
class Pair:
    """Pixel (x, y) of `image0` is at (x, y) + flow[y, x] in `image1`; NaN where that is unknown."""

    image0: np.ndarray
    image1: np.ndarray
    flow: np.ndarray


@result
class Sequence:
    """Grey frames (N, H, W) of a plane; `matrices[i]` takes frame 0's pixels to frame i's."""

    frames: np.ndarray
    matrices: np.ndarray


def worked_example() -> Pair:
    """Two 160×160 frames, texture on the left and stripes on the right, moved by (2.3, −1.4)."""
    x = np.arange(160)
    blobs = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal((160, 160)), 2.5)
    image0 = np.where(x < 100, blobs / blobs.std(), np.sin(2 * np.pi * x / 16))
    image1 = ndimage.shift(image0, (-1.4, 2.3), order=3, mode="nearest")
    return Pair(image0, image1, np.full((160, 160, 2), (2.3, -1.4)))


def texture(*, size: tuple[int, int] = (640, 480), seed: int = 0) -> np.ndarray:
    """A grey image in 0..1 with detail at every scale. `size` is (width, height)."""
    shape = _shape(size)
    noise = np.random.default_rng(checks.integer("seed", seed, 0)).standard_normal(shape)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(shape[1]), np.fft.fftfreq(shape[0])))
    # Amplitudes fall as 1 / frequency, as a photograph's do, and then as a lens makes them.
    falloff = np.exp(-((frequency / 0.2) ** 2)) / (frequency + 0.01)
    field = np.fft.irfft2(np.fft.rfft2(noise) * falloff, shape)
    return (0.5 + 0.45 * np.tanh(0.6 * (field - field.mean()) / field.std())).astype(np.float32)


def warped(
    image: ArrayLike, matrix: ArrayLike, *, size: tuple[int, int] | None = None
) -> np.ndarray:
    """A grey image after the 3×3 `matrix` has moved its pixels; mirrored beyond its borders."""
    source, warp = checks.image("image", image), checks.real_array("matrix", matrix)
    if source.ndim != 2 or warp.shape != (3, 3):
        raise ValueError(
            f"image has shape {source.shape} and matrix {warp.shape}: give (H, W) and (3, 3)"
        )
    shape = source.shape if size is None else _shape(size)
    x, y = _moved(np.linalg.inv(warp), shape).transpose(2, 0, 1)
    values = ndimage.map_coordinates(source, (y, x), np.float64, order=3, mode="mirror")
    if source.dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(source.dtype).min, np.iinfo(source.dtype).max)
    return values.astype(source.dtype)


def pair(motion: str = "layers", *, size: tuple[int, int] = (640, 480), seed: int = 0) -> Pair:
    """Two frames with their true flow.

    "shift" and "turn" move a texture as a whole. In "layers" a disc crosses a moving background,
    and in "dart" a small one crosses it by a fifth of the width.
    "rock" is a step of a camera around the rendered rock, in colour.
    """
    shape = _shape(size)
    if checks.choice("motion", motion, MOTIONS) == "rock":
        return _rock(size)
    pixels, image0 = _moved(np.eye(3), shape), texture(size=size, seed=seed)
    matrix = _similarity(
        shape, *{"shift": (5.3, -3.4), "turn": (0, 0, 3, 1.02)}.get(motion, (-2.2, 0.7))
    )
    image1, ends = warped(image0, matrix), _moved(matrix, shape)
    if motion in ("layers", "dart"):
        move, radius = ((6.4, -3.3, 2), 0.25) if motion == "layers" else ((size[0] / 5, 8.3), 0.11)
        matrix, paint = _similarity(shape, *move), texture(size=size, seed=seed + 1)
        from_centre = np.linalg.norm(pixels - np.divide(size, 2), axis=2)
        cover = (radius * min(size) - from_centre + 0.5).clip(0, 1).astype(np.float32)
        image0 = image0 + cover * (paint - image0)
        image1 += warped(cover, matrix).clip(0, 1) * (warped(paint, matrix) - image1)
        ends = np.where(cover[..., None] > 0.5, _moved(matrix, shape), ends)
    return Pair(image0, image1, ends - pixels)


def sequence(
    *,
    frame_count: int = 100,
    size: tuple[int, int] = (320, 240),
    step_px: tuple[float, float] = (0.4, 0.15),
    turn_deg: float = 0.15,
    zoom: float = 1.001,
    jitter_px: float = 0,
    noise: float = 0.005,
    seed: int = 0,
) -> Sequence:
    """Byte frames of a texture that shifts, turns and grows by so much in each frame.

    `jitter_px` is the standard deviation of a shake on top of that, at the centre and again in
    turning the corners; `noise` is that of each pixel, in 0..1.
    """
    shape, count = _shape(size), checks.integer("frame_count", frame_count, 1)
    (dx, dy), turn = checks.points("step_px", [step_px])[0], checks.number("turn_deg", turn_deg)
    zoom, noise = checks.number("zoom", zoom, 0.9, 1.1), checks.number("noise", noise, 0)
    random = np.random.default_rng(checks.integer("seed", seed, 0))
    shakes = random.normal(0, checks.number("jitter_px", jitter_px, 0), (count, 3))
    shakes[:, 2] = np.degrees(shakes[:, 2] / np.hypot(*size) * 2)
    paths = np.arange(count)[:, None] * (dx, dy, turn) + shakes
    from_plane = np.array(
        [_similarity(shape, x, y, angle, zoom**i) for i, (x, y, angle) in enumerate(paths)]
    )

    corners = np.array([[0, 0, 1], [size[0], 0, 1], [0, size[1], 1], [*size, 1]]).T
    seen = np.linalg.solve(from_plane, corners)[:, :2]
    low, high = np.floor(seen.min(axis=(0, 2))), np.ceil(seen.max(axis=(0, 2)))
    width, height = np.minimum(high - low + 1, 4096).astype(int)
    plane = texture(size=(width, height), seed=seed)
    to_plane = np.array([[1, 0, low[0]], [0, 1, low[1]], [0, 0, 1]])
    frames = np.empty((count, *shape), np.uint8)
    for frame, matrix in zip(frames, from_plane, strict=True):
        values = warped(plane, matrix @ to_plane, size=size) + random.normal(0, noise, shape)
        frame[:] = np.rint(255 * values.clip(0, 1))
    return Sequence(frames, from_plane @ np.linalg.inv(from_plane[0]))


def _rock(size: tuple[int, int]) -> Pair:
    orbit = clip("orbit", size=size, frame_count=100)
    poses = orbit.poses[40:42]
    world = points(orbit.scene, orbit.camera, poses[:1])[0]
    solid = np.isfinite(world[..., 0])
    ends = np.full((*solid.shape, 2), np.nan)
    ends[solid] = orbit.camera.project(world[solid] @ poses[1].R.T + poses[1].t)
    image0, image1 = render(orbit.scene, orbit.camera, poses)
    return Pair(image0, image1, ends - _moved(np.eye(3), solid.shape))


def _shape(size: tuple[int, int]) -> tuple[int, int]:
    if np.shape(size) != (2,):
        raise ValueError(f"size={size!r}: give (width, height)")
    return checks.integer("size", size[1], 2), checks.integer("size", size[0], 2)


def _similarity(
    shape: tuple[int, ...], dx: float, dy: float, degrees: float = 0, zoom: float = 1
) -> np.ndarray:
    """A turn and a zoom about the image's centre, and then a shift."""
    turn, centre = zoom * np.exp(1j * np.radians(degrees)), complex(shape[1] - 1, shape[0] - 1) / 2
    shift = centre - turn * centre + complex(dx, dy)
    return np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    )


def _moved(matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Where a matrix takes each pixel of an image: (H, W, 2)."""
    y, x = np.indices(shape)
    projective = np.dstack([x, y, np.ones(shape)]) @ matrix.T
    return projective[..., :2] / projective[..., 2:]
