"""A map as the arrays that are drawn, whether by pythreejs, by a saved page or into a PNG."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from typecv_tk.camera import Camera, centers
from typecv_tk.results import result
from typecv_tk.sfm.results.maps import Map
from typecv_tk.widgets.map_notes import Landmark

WIDTH, HEIGHT = 1000, 500
FOV_DEG, NEAR = 35, 0.002
FOCAL_PX = HEIGHT / 2 / np.tan(np.radians(FOV_DEG / 2))
PICTURE = {"width": WIDTH, "height": HEIGHT, "focal": FOCAL_PX}
ELEVATION_DEG = 24
# The layers of which one shows at a time.
FORMS = ("sparse", "dense", "mesh")
# What black and white points become in each theme, so that none has the colour of the backdrop.
SHADES = {"light": {"black": 0.0, "white": 0.8}, "dark": {"black": 0.33, "white": 1.0}}
_PAINTED_BACKDROP = (30, 34, 41)
# The end of the error filter. A larger error counts as this, so that the end hides nothing.
MAX_ERROR_PX = 2
# The share of the picture's width and height that a framed map fills.
FILL = np.array([0.92, 0.84])
_MAX_PAINTED_POINTS = 300_000
_MOST_GRID_STEPS = 12  # in a radius
# A lens that no pyramid can show gets a globe, with a small pyramid within it that faces forward.
# It reaches out on every side, so its radius is only a share of a pyramid's height.
_INNER_SLOPE, _GLOBE_SEGMENTS, _GLOBE_SIZE = 0.5, 24, 0.45

_VERTEX_SHADER = """
attribute vec3 tint;
%s
uniform float maxError, minTrack, size, black, white;
varying vec3 shade;
void main() {
  vec4 seen = modelViewMatrix * vec4(position, 1.0);
  gl_Position = projectionMatrix * seen;
  gl_PointSize = size * clamp(inversesqrt(-seen.z / 2.0), 0.7, 2.5);
  float darkness = 1.0 - max(tint.r, max(tint.g, tint.b));
  shade = white * tint + black * darkness * darkness * darkness;
  %s
}
"""
# What each form adds to it: an attribute, and a last line.
_FILTERED = (
    "attribute vec2 quality;",
    "if (quality.x > maxError || quality.y < minTrack) gl_Position = vec4(2.0, 2.0, 2.0, 1.0);",
)
_LIT = (
    "attribute vec3 facing;",
    "shade *= 0.7 + 0.7 * abs(dot(normalMatrix * (2.0 * facing - 1.0), vec3(-0.3, 0.5, 0.81)));",
)
_SURFACE_FRAGMENT_SHADER = "varying vec3 shade; void main() { gl_FragColor = vec4(shade, 1.0); }"
_POINT_FRAGMENT_SHADER = """
varying vec3 shade;
void main() {
  if (length(gl_PointCoord - 0.5) > 0.55) discard;
  gl_FragColor = vec4(shade, 1.0);
}
"""

# Into a frustum's apex and its four corners.
FRUSTUM_LINES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]
FRUSTUM_FACES = [1, 2, 3, 1, 3, 4]


class Layer(NamedTuple):
    """An object in three.js's names, with the type and size of each of its attributes."""

    kind: str
    material: str
    looks: dict[str, Any]
    attributes: dict[str, tuple[str, int]]


# By layer, then by attribute.
Arrays: TypeAlias = dict[str, dict[str, np.ndarray]]


def _shaders(additions: tuple[str, str], fragment: str) -> dict[str, Any]:
    uniforms = {name: {"value": 0.0} for name in ("maxError", "minTrack", "size", "black", "white")}
    vertex = _VERTEX_SHADER % additions
    return {"vertexShader": vertex, "fragmentShader": fragment, "uniforms": uniforms}


_PLACED = {"position": ("f4", 3)}
_COLORED = _PLACED | {"color": ("u1", 3)}
_SHADED = _PLACED | {"tint": ("u1", 3)}
_TINTED = {"vertexColors": "VertexColors"}
_SHEET = {"side": "DoubleSide", "transparent": True, "opacity": 0.4, "depthWrite": False}
_FAINT = {"color": "#808080", "transparent": True, "opacity": 0.16}
LAYERS = {
    "grid": Layer("LineSegments", "LineBasicMaterial", _FAINT, _PLACED),
    "sparse": Layer(
        "Points",
        "ShaderMaterial",
        _shaders(_FILTERED, _POINT_FRAGMENT_SHADER),
        _SHADED | {"quality": ("f4", 2)},
    ),
    "dense": Layer("Points", "ShaderMaterial", _shaders(("", ""), _POINT_FRAGMENT_SHADER), _SHADED),
    "mesh": Layer(
        "Mesh",
        "ShaderMaterial",
        _shaders(_LIT, _SURFACE_FRAGMENT_SHADER) | {"side": "DoubleSide"},
        _SHADED | {"facing": ("u1", 3), "index": ("u4", 1)},
    ),
    "lines": Layer("LineSegments", "LineBasicMaterial", _TINTED | {"linewidth": 2}, _COLORED),
    "faces": Layer("Mesh", "MeshBasicMaterial", _TINTED | _SHEET, _COLORED),
}


@result
class MapDrawing:
    """A map moved to the origin and scaled to a radius of about 1, so that float32 holds it.

    `quality` is each point's error and track length. `frusta` (V, 5, 3) are each view's centre
    and corners. `lines` lists vertices by twos, and `line_views` the view of each. Colours are RGB
    bytes. `origin`, `radius` and `grid_step` are in the map's own world.
    """

    points: np.ndarray
    point_colors: np.ndarray
    quality: np.ndarray
    frusta: np.ndarray
    lines: np.ndarray
    line_views: np.ndarray
    grid: np.ndarray
    eye: np.ndarray
    target: np.ndarray
    origin: np.ndarray
    radius: float
    grid_step: float

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Where points of the map's world are drawn."""
        return ((points - self.origin) / self.radius).astype(np.float32)

    def marks(self, landmarks: Sequence[Landmark]) -> list[dict[str, Any]]:
        """As map_pointer.js takes them."""
        return [own._asdict() | {"points": self.placed(own.points).tolist()} for own in landmarks]

    def shapes(self) -> Arrays:
        """All that the `LAYERS` hold of a sparse map, but for the `camera_colors`."""
        return {
            "grid": {"position": self.grid},
            "sparse": {"position": self.points, "tint": self.point_colors, "quality": self.quality},
            "lines": {"position": self.lines},
            "faces": {"position": self.frusta[:, FRUSTUM_FACES].reshape(-1, 3)},
        }

    def camera_colors(self, view_colors: np.ndarray) -> Arrays:
        return {
            "lines": {"color": view_colors[self.line_views]},
            "faces": {"color": view_colors.repeat(len(FRUSTUM_FACES), axis=0)},
        }

    def kept(self, max_error_px: float, min_track_length: int) -> np.ndarray:
        """Which points pass the filters."""
        return (self.quality[:, 0] <= max_error_px) & (self.quality[:, 1] >= min_track_length)


def point_size(count: int) -> float:
    """In pixels: the fewer the points, the larger."""
    return float(np.clip(36 / max(count, 1) ** 0.25, 1.5, 5))


def draw_map(shown: Map) -> MapDrawing:
    """The points, and the cameras and their paths."""
    eyes = centers(shown.scene.poses)
    bulk = np.vstack([_without_strays(shown.points), eyes])
    origin = (bulk.min(axis=0) + bulk.max(axis=0)) / 2
    radius = np.linalg.norm(bulk - origin, axis=1).max() or 1.0
    eyes, bulk = (eyes - origin) / radius, (bulk - origin) / radius

    sources = np.array([view.source for view in shown.views])
    in_video = np.array([view.frame is not None for view in shown.views])
    steps = np.flatnonzero((sources[1:] == sources[:-1]) & in_video[1:])
    path = np.column_stack([steps, steps + 1]).ravel()
    depth = np.clip(0.3 / np.sqrt(len(eyes)), 0.012, 0.07)
    frusta = (eyes[:, None] + depth * _corner_rays(shown)).astype(np.float32)
    globes = [_globe(camera) for camera in shown.scene.cameras]
    arcs = [
        eye + depth * globes[camera] @ pose[:, :3]
        for eye, camera, pose in zip(eyes, shown.scene.view_cameras, shown.scene.poses, strict=True)
    ]
    line_views = [
        np.arange(len(eyes)).repeat(counts) for counts in (len(FRUSTUM_LINES), list(map(len, arcs)))
    ]
    eye, target = _framing(bulk, shown.scene.poses[:, 2, :3].mean(axis=0))
    step = _round_step(radius / _MOST_GRID_STEPS)
    errors_px = np.minimum(shown.errors_px, MAX_ERROR_PX)
    return MapDrawing(
        points=((shown.points - origin) / radius).astype(np.float32),
        point_colors=shown.colors,
        quality=np.stack([errors_px, shown.track_lengths], axis=1, dtype=np.float32),
        frusta=frusta,
        lines=np.vstack(
            [frusta[:, FRUSTUM_LINES].reshape(-1, 3), *arcs, frusta[path, 0]], dtype=np.float32
        ),
        line_views=np.concatenate([*line_views, path]),
        grid=_grid(np.quantile(bulk[:, 2], 0.02), step / radius),
        eye=eye,
        target=target,
        origin=origin,
        radius=float(radius),
        grid_step=step,
    )


def axes_towards(forward: np.ndarray) -> np.ndarray:
    """The rows right, down and forward of an upright camera."""
    forward = forward / np.linalg.norm(forward)
    right = np.array([forward[1], -forward[0], 0]) / np.hypot(*forward[:2])
    return np.array([right, np.cross(forward, right), forward])


def project(points: np.ndarray, eye: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The x and y in the picture, and the depth, of points (N, 3)."""
    seen = (points - eye) @ axes_towards(target - eye).T
    pixels = FOCAL_PX * seen[:, :2] / np.maximum(seen[:, 2:], 1e-3) + (WIDTH / 2, HEIGHT / 2)
    return np.column_stack([pixels, seen[:, 2]])


def paint(drawing: MapDrawing, kept: np.ndarray, view_colors: np.ndarray) -> np.ndarray:
    """The framed map as an RGB picture, for readers who have no kernel."""
    picture = np.full((HEIGHT, WIDTH, 3), _PAINTED_BACKDROP, np.uint8)

    def stroke(vertices: np.ndarray, colors: np.ndarray) -> None:
        ends = project(vertices, drawing.eye, drawing.target).reshape(-1, 2, 3)
        ahead = (ends[..., 2] > 0.05).all(axis=1)
        for (a, b), color in zip(ends[ahead, :, :2].astype(int), colors[::2][ahead], strict=True):
            cv2.line(picture, a, b, color.tolist(), 1, cv2.LINE_AA)

    stroke(
        drawing.grid, np.full(drawing.grid.shape, 0.85 * np.array(_PAINTED_BACKDROP) + 0.15 * 128)
    )
    chosen = np.flatnonzero(kept)[:: 1 + kept.sum() // _MAX_PAINTED_POINTS]
    x, y, depth = project(drawing.points[chosen], drawing.eye, drawing.target).T
    size = max(round(0.8 * point_size(len(drawing.points))), 2)
    inside = (depth > 0) & (x >= 0) & (y >= 0) & (x < WIDTH - size) & (y < HEIGHT - size)
    order = np.flatnonzero(inside)[np.argsort(-depth[inside])]
    x, y, colors = x[order].astype(int), y[order].astype(int), drawing.point_colors[chosen[order]]
    black, white = SHADES["dark"].values()
    colors = white * colors + 255 * black * (1 - colors.max(axis=1, keepdims=True) / 255) ** 3
    for down, across in np.ndindex(size, size):
        picture[y + down, x + across] = colors
    stroke(drawing.lines, view_colors[drawing.line_views])
    return picture


def _without_strays(points: np.ndarray) -> np.ndarray:
    """A sample of the points, less those so far off that they would shrink the rest to a dot."""
    sample = points[:: 1 + len(points) // 4000]
    if not len(sample):
        return sample
    distances = np.linalg.norm(sample - np.median(sample, axis=0), axis=1)
    return sample[distances <= min(np.quantile(distances, 0.95), 2 * np.quantile(distances, 0.7))]


def _corner_rays(shown: Map) -> np.ndarray:
    """For each view (V, 5, 3): nothing, then the way to each corner of its picture."""
    corners = np.array([_corners(camera) for camera in shown.scene.cameras])
    rays = np.pad(corners, ((0, 0), (1, 0), (0, 0)))
    return rays[shown.scene.view_cameras] @ shown.scene.poses[:, :, :3]


def _corners(camera: Camera) -> np.ndarray:
    pixels = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (camera.width, camera.height) - 0.5
    slopes = (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    size = 1.0
    if camera.model != "pinhole":
        slopes, size = slopes * _INNER_SLOPE / np.abs(slopes).max(), _GLOBE_SIZE
    rays = np.column_stack([slopes, np.ones(4)])
    return size * rays / np.linalg.norm(rays, axis=1, keepdims=True)


def _globe(camera: Camera) -> np.ndarray:
    """Lines (2N, 3) on a sphere along some rows and columns: all that a wide lens sees."""
    if camera.model == "pinhole":
        return np.empty((0, 3))
    along = np.linspace(0, 1, _GLOBE_SEGMENTS + 1).repeat(2)[1:-1]
    rows = [np.column_stack([along, np.full_like(along, y)]) for y in np.linspace(0, 1, 3)]
    columns = [np.column_stack([np.full_like(along, x), along]) for x in np.linspace(0, 1, 5)]
    pixels = np.vstack(rows + columns) * (camera.width - 1, camera.height - 1)
    ends = camera.rays(pixels).reshape(-1, 2, 3)
    return _GLOBE_SIZE * ends[~np.isnan(ends).any(axis=(1, 2))].reshape(-1, 3)


def _framing(bulk: np.ndarray, gaze: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eye and target, over the cameras' shoulder, from which the bulk looks largest."""
    slopes, elevation = FILL * (WIDTH / 2, HEIGHT / 2) / FOCAL_PX, np.radians(ELEVATION_DEG)

    def fitted(azimuth: float) -> tuple[np.ndarray, np.ndarray]:
        axes = axes_towards(np.array([np.cos(azimuth), np.sin(azimuth), -np.tan(elevation)]))
        seen = bulk @ axes.T
        # Each side of the field of view is pushed in until it touches a point.
        high = (seen[:, :2] - slopes * seen[:, 2:]).max(axis=0)
        low = (seen[:, :2] + slopes * seen[:, 2:]).min(axis=0)
        middle, back = (high + low) / 2, ((high - low) / (2 * slopes)).max()
        return np.append(middle, -back) @ axes, np.append(middle, 0) @ axes

    azimuths = np.arctan2(gaze[1], gaze[0]) + np.radians([30, -30, 45, -45, 60, -60])
    return min(map(fitted, azimuths), key=lambda ends: np.linalg.norm(ends[0] - ends[1]))


def _round_step(least: float) -> float:
    """The next of 1, 2, 5, 10 and so on."""
    steps = 10.0 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    return float(steps[steps >= least][0])


def _grid(height: float, step: float) -> np.ndarray:
    """Level lines across the unit disc."""
    count = int(0.99 / step)
    across = step * np.arange(-count, count + 1).repeat(2)
    along = np.sqrt(1 - across**2) * np.resize([-1, 1], len(across))
    level = np.full(2 * len(across), height)
    return np.column_stack([[*across, *along], [*along, *across], level]).astype(np.float32)
