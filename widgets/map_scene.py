"""Shows a `MapDrawing` with pythreejs. Its widgets are made once; a new map only refills them."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import numpy as np
import pythreejs as three
from scipy.spatial.transform import Rotation

from typecv_tk.widgets import map_drawing
from typecv_tk.widgets.map_drawing import FOCAL_PX, FOV_DEG, HEIGHT, WIDTH, MapDrawing

PICK_RADIUS_PX = 30
_MAX_DISTANCE, _SKY_RADIUS = 30, 100


class MapScene(ipywidgets.Box):
    """`on_pick` is told the index of each view that is clicked."""

    def __init__(self, on_pick: Callable[[int], None]):
        self.drawing: MapDrawing | None = None
        self._on_pick = on_pick
        self._point_material = three.ShaderMaterial(
            vertexShader=map_drawing.POINT_VERTEX_SHADER,
            fragmentShader=map_drawing.POINT_FRAGMENT_SHADER,
            uniforms={name: {"value": 0.0} for name in ("maxError", "minTrack", "size")},
        )
        self._points = _part(three.Points, self._point_material, tint="u1", quality="f4")
        lines = three.LineBasicMaterial(vertexColors="VertexColors", linewidth=2)
        self._lines = _part(three.LineSegments, lines, color="u1")
        self._faces = _part(three.Mesh, _sheet(0.4), color="u1")
        self._chosen = _part(three.Mesh, _sheet(0.8), color="u1")
        faint = three.LineBasicMaterial(color="#808080", transparent=True, opacity=0.16)
        self._grid = _part(three.LineSegments, faint)
        # Every click lands on this, which gives its ray: a small camera is hard to hit exactly.
        unseen = three.MeshBasicMaterial(side="BackSide", visible=False)
        sky = three.Mesh(three.SphereBufferGeometry(_SKY_RADIUS), unseen)

        self.camera = three.PerspectiveCamera(
            position=(0, -3, 1), up=(0, 0, 1), fov=FOV_DEG, aspect=WIDTH / HEIGHT, near=0.002
        )
        self._orbit = three.OrbitControls(self.camera, maxDistance=_MAX_DISTANCE)
        self._picker = three.Picker(controlling=sky)
        self._picker.observe(self._clicked, "point")
        parts = [self._grid, self._points, self._lines, self._faces, self._chosen, sky]
        self.renderer = three.Renderer(
            three.Scene(children=parts, background=None),
            self.camera,
            [self._orbit, self._picker],
            width=WIDTH, height=HEIGHT, antialias=True, alpha=True, clearOpacity=0,
        )  # fmt: skip
        super().__init__([self.renderer])

    def show(self, drawing: MapDrawing) -> None:
        """Replace what is drawn, and frame it."""
        self.drawing = d = drawing
        with self.renderer.hold():
            _fill(self._points, position=d.points, tint=d.point_colors, quality=d.quality)
            _fill(self._lines, position=d.lines, color=d.line_colors)
            _fill(self._faces, position=d.faces, color=d.face_colors)
            _fill(self._grid, position=d.grid)
            self._set_uniforms(size=d.point_size)
            self.choose(None)
            self.frame()

    def filter(self, max_error_px: float, min_track_length: int) -> None:
        """Hide points in the shader, so that nothing is sent again."""
        self._set_uniforms(maxError=max_error_px, minTrack=min_track_length)

    def choose(self, view: int | None) -> None:
        """Draw one view larger and solid."""
        self._chosen.visible = view is not None
        if view is not None and self.drawing:
            apex, faces = self.drawing.frusta[view, 0], len(map_drawing.FRUSTUM_FACES)
            corners = apex + 2.2 * (self.drawing.frusta[view] - apex)
            sides = corners[[0, 1, 2, 0, 2, 3, 0, 3, 4, 0, 4, 1]]
            shades = np.repeat([1, 0.8, 0.6, 0.8], 3)[:, None]
            color = (shades * self.drawing.face_colors[view * faces]).astype(np.uint8)
            _fill(self._chosen, position=sides, color=color)

    def frame(self) -> None:
        """Stand upright, with the whole map in sight."""
        if self.drawing:
            self._look(self.drawing.eye, self.drawing.target)

    def _look(self, eye: np.ndarray, target: np.ndarray) -> None:
        right, down, forward = map_drawing.axes_towards(target - eye)
        turn = Rotation.from_matrix(np.column_stack([right, -down, -forward]))
        self._orbit.target = tuple(target.tolist())
        with self.camera.hold_sync():
            self.camera.position = tuple(eye.tolist())
            self.camera.quaternion = tuple(turn.as_quat().tolist())

    def _set_uniforms(self, **values: float) -> None:
        changed = {name: {"value": float(value)} for name, value in values.items()}
        self._point_material.uniforms = {**self._point_material.uniforms, **changed}

    def _clicked(self, change: Any) -> None:
        if self.drawing is None:
            return
        eye, frusta = np.array(self.camera.position), self.drawing.frusta
        ray, towards = np.array(change.new) - eye, frusta.mean(axis=1) - eye
        angles = np.arctan2(np.linalg.norm(np.cross(towards, ray), axis=1), towards @ ray)
        sizes = np.linalg.norm(frusta[:, 1] - frusta[:, 0], axis=1) / np.linalg.norm(
            towards, axis=1
        )
        nearest = int(angles.argmin())
        if angles[nearest] < max(PICK_RADIUS_PX / FOCAL_PX, sizes[nearest]):
            self._on_pick(nearest)


def _sheet(opacity: float) -> three.Material:
    return three.MeshBasicMaterial(
        vertexColors="VertexColors", side="DoubleSide", transparent=True, opacity=opacity,
        depthWrite=False,
    )  # fmt: skip


def _part(kind: type, material: three.Material, **dtypes: str) -> three.Object3D:
    """An object with nothing to draw yet. Its bounds go stale as it is refilled: none are used."""
    attributes = {
        name: three.BufferAttribute(np.zeros((6, 2 if name == "quality" else 3), dtype), True)
        for name, dtype in {"position": "f4", **dtypes}.items()
    }
    return kind(three.BufferGeometry(attributes=attributes), material, frustumCulled=False)


def _fill(part: three.Object3D, **arrays: np.ndarray) -> None:
    for name, array in arrays.items():
        part.geometry.attributes[name].array = np.ascontiguousarray(array)
