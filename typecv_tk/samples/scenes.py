"""The two sample worlds, built from convex solids on the ground plane z = 0."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import HalfspaceIntersection
from scipy.spatial.transform import Rotation

from typecv_tk.kernels.render import FACES
from typecv_tk.kernels.shading import OCTAVES
from typecv_tk.results import result

# Every solid that is not on the horizon lies within this distance of the origin.
RADIUS = 15.0
SOIL, STONE = range(2)


@dataclass(frozen=True)
class Paint:
    """Linear colours, how far edges look rounded, and how much the patches cover (-1..1)."""

    base: ArrayLike
    patches: ArrayLike
    rounding: float = 0.0
    coverage: float = 0.0
    material: int = STONE

    @property
    def rows(self) -> np.ndarray:
        return np.array([self.base, self.patches, (self.rounding, self.coverage, self.material)])


@dataclass(frozen=True)
class Solid:
    """The points x with normals @ (x - center) ≤ offsets."""

    center: np.ndarray
    normals: np.ndarray
    offsets: np.ndarray
    paint: Paint

    @property
    def ball(self) -> np.ndarray:
        halfspaces = np.column_stack([self.normals, -self.offsets])
        corners = HalfspaceIntersection(halfspaces, np.zeros(3)).intersections
        return np.append(self.center, 1.001 * np.linalg.norm(corners, axis=1).max())

    @property
    def planes(self) -> np.ndarray:
        planes = np.tile([[0.0], [0.0], [1.0], [1e3]], FACES)
        planes[:, : len(self.offsets)] = np.vstack([self.normals.T, self.offsets])
        return planes


@result
class World:
    """A scene as `kernels.render` and `kernels.shading` take it."""

    balls: np.ndarray
    planes: np.ndarray
    paints: np.ndarray
    octaves: np.ndarray
    to_sun: np.ndarray


@functools.cache
def rock() -> World:
    """A sandstone stack among boulders in the desert, with mesas on the horizon."""
    random = np.random.RandomState(1)

    def sandstone(center: ArrayLike, radii: np.ndarray, tilt: float) -> Solid:
        tint = np.array([0.56, 0.25, 0.12]) + random.uniform(-0.6, 1) * np.array([0.1, 0.1, 0.07])
        paint = Paint(tint, (0.24, 0.12, 0.075), 0.2 * radii.min(), -0.3)
        return _boulder(random, center, radii, tilt, paint)

    solids = []
    stacks = [(0, 0, 1.15, 3.5), (1.3, 0.9, 0.9, 2.4), (-1.4, -0.5, 0.95, 1.9), (0.9, -1.2, 0.8, 1)]
    for x, y, width, height in [*stacks, (-0.7, 1.4, 0.8, 1.3), (-2.6, 2.8, 0.55, 1.5)]:
        z = 0.0
        while z < height:
            half = random.uniform(0.25, 0.5)
            radii = width * (1 - 0.5 * z / height) * random.uniform(0.85, 1.15, 2)
            center = np.array([x, y, z + 0.5 * half]) + random.normal(0, (0.07, 0.07, 0))
            solids.append(sandstone(center, np.append(radii, half), 0.06))
            z += 1.15 * half
    for center, size in _scattered(random, 190):
        solids.append(sandstone(center, size * random.uniform(0.7, 1.3, 3) * (1, 1, 0.8), 0.3))
    for angle in np.arange(14) * 2 * np.pi / 14 + random.uniform(0, 0.3, 14):
        center = _polar(random.uniform(130, 200), angle, 0)
        radii = random.uniform((6, 6, 4), (22, 22, 11))
        solids.append(sandstone(center, radii, 0.01))
    sand = Paint((0.66, 0.45, 0.26), (0.2, 0.21, 0.09), coverage=-0.3, material=SOIL)
    octaves = [_octaves(random, 0.35, 1.0, 0.1), _octaves(random, 0.45, 2.2, 0.2)]
    return _world(solids, sand, octaves, _polar(1, -0.35, 0.7))


@functools.cache
def tower() -> World:
    """A round stone tower with a tiled roof and a ruined wall, in a meadow."""
    random = np.random.RandomState(2)

    def masonry(rounding: float) -> Paint:
        tint = random.uniform(0.7, 1.25) * np.array([0.46, 0.44, 0.4]) + random.normal(0, 0.012, 3)
        return Paint(tint, (0.15, 0.17, 0.1), rounding, -0.35)

    def block(center: np.ndarray, angle: float, half: ArrayLike) -> Solid:
        axes = Rotation.from_euler("z", angle).as_matrix().T
        return Solid(center, np.vstack([axes, -axes]), np.tile(half, 2), masonry(0.07))

    dark = Paint((0.03, 0.03, 0.03), (0.03, 0.03, 0.03), 0.05)
    tiles = Paint((0.42, 0.11, 0.06), (0.17, 0.08, 0.06), 0.02, -0.2)
    solids = [_drum(0, 3.3, 0.85, 0, dark), _drum(3.3, 4.6, 1.35, 1, tiles)]
    for course in range(11):
        joints = (np.arange(13) + random.uniform(-0.25, 0.25, 13) + course / 2) * 2 * np.pi / 13
        spans = np.diff(joints, append=joints[0] + 2 * np.pi)
        for index, (angle, span) in enumerate(zip(joints + spans / 2, spans, strict=True)):
            is_window = course in (4, 8) and index % 3 == 0
            if not is_window:
                radius = 0.95 + 0.1 * (course in (0, 10)) + random.uniform(0, 0.04)
                center = _polar(radius, angle, 0.3 * course + 0.15)
                solids.append(block(center, angle, (0.14, 0.53 * span * radius, 0.147)))
    for angle, length in [(0.5, 7), (2.6, 6), (4.4, 4)]:
        for course in range(5):
            for step in range(length - course - random.randint(2)):
                center = _polar(1.2 + 0.55 * step + 0.27 * (course % 2), angle, 0.3 * course + 0.15)
                solids.append(block(center, angle, (0.27, random.uniform(0.2, 0.25), 0.147)))
    for center, size in _scattered(random, 50):
        radii = 0.8 * size * random.uniform(0.7, 1.3, 3)
        solids.append(_boulder(random, center, radii, 0.5, masonry(0.3 * size)))
    grass = Paint((0.14, 0.22, 0.055), (0.4, 0.36, 0.14), coverage=-0.25, material=SOIL)
    octaves = [_octaves(random, 0.4, 1.0, 0.12), _octaves(random, 0.7, 1.0, 0.15)]
    return _world(solids, grass, octaves, _polar(1, -2.5, 0.8))


SCENES = {"rock": rock, "tower": tower}


def _world(solids: list[Solid], ground: Paint, octaves: list, to_sun: np.ndarray) -> World:
    return World(
        balls=np.array([solid.ball for solid in solids]),
        planes=np.array([solid.planes for solid in solids]),
        paints=np.array([ground.rows] + [solid.paint.rows for solid in solids]),
        octaves=np.array(octaves),
        to_sun=to_sun / np.linalg.norm(to_sun),
    )


def _polar(radius: float, angle: float, z: float) -> np.ndarray:
    return np.array([radius * np.cos(angle), radius * np.sin(angle), z])


def _scattered(random: np.random.RandomState, count: int) -> list[tuple[np.ndarray, float]]:
    """Centres and sizes of loose stones, most of them small and near the middle."""
    sizes = 0.09 + 0.4 * random.rand(count) ** 4
    distances = 2 + (RADIUS - 4) * random.rand(count) ** 1.7
    angles = random.uniform(0, 2 * np.pi, count)
    return [(_polar(d, a, 0.3 * s), s) for d, a, s in zip(distances, angles, sizes, strict=True)]


def _boulder(
    random: np.random.RandomState, center: ArrayLike, radii: np.ndarray, tilt: float, paint: Paint
) -> Solid:
    """An ellipsoid cut by planes that face about evenly in all directions."""
    z = np.linspace(-1, 1, FACES)
    angles = 2.4 * np.arange(FACES)
    normals = np.column_stack([np.cos(angles), np.sin(angles), z / np.sqrt(1.01 - z * z)])
    normals += random.normal(0, 0.15, normals.shape)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) * radii
    lengths = np.linalg.norm(normals, axis=1)
    turn = Rotation.from_euler("zxy", [random.uniform(0, 2 * np.pi), *random.normal(0, tilt, 2)])
    offsets = random.uniform(0.85, 1, FACES) / lengths
    return Solid(np.asarray(center), turn.apply(normals / lengths[:, None]), offsets, paint)


def _drum(bottom: float, top: float, radius: float, taper: float, paint: Paint) -> Solid:
    """An upright prism of 16 sides; a `taper` of 1 narrows it to a point."""
    half, slope = (top - bottom) / 2, taper * radius / (top - bottom)
    sides = [_polar(1, angle, slope) for angle in np.arange(16) * np.pi / 8]
    length = np.hypot(1, slope)
    normals = np.vstack([np.array(sides) / length, (0, 0, 1), (0, 0, -1)])
    offsets = np.append(np.full(16, (radius - slope * half) / length), (half, half))
    return Solid(np.array([0, 0, bottom + half]), normals, offsets, paint)


def _octaves(
    random: np.random.RandomState, lowest: float, layering: float, relief: float
) -> np.ndarray:
    """One material's noise. Each octave has its own turn and origin, so nothing repeats.

    `lowest` is in cells per unit; `layering` squeezes the coarse octaves into level beds.
    """
    frequencies = lowest * 1.95 ** np.arange(OCTAVES)
    maps = []
    for frequency, squeeze in zip(frequencies, np.geomspace(layering**2, 1, OCTAVES), strict=True):
        turn = Rotation.from_quat(random.normal(size=4)).as_matrix()
        scales = frequency * np.array([1 / squeeze, 1 / squeeze, 1])
        maps.append(np.column_stack([turn * scales, random.uniform(-300, 300, 3)]).ravel())
    grain = [0.05, -0.05, 0.05, -0.06, 0.09, 0.14, 0.19, 0.19]
    patch = [0.25, 0.2, 0.3, 0.35, 0.35, -0.3, 0.2, -0.1]
    return np.vstack([np.transpose(maps), frequencies, grain, patch, relief / frequencies])
