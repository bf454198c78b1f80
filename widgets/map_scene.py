"""Shows a `MapDrawing` with pythreejs. Its widgets are made once; a new map only refills them."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import anywidget
import ipywidgets
import numpy as np
import pythreejs as three
import traitlets

from typecv_tk.widgets import map_drawing
from typecv_tk.widgets.map_drawing import FORMS, FOV_DEG, HEIGHT, LAYERS, Layer, MapDrawing
from typecv_tk.widgets.map_picking import Ray

# The drawing is as wide as the widest stage, and a narrower one crops its sides.
_ASPECT = 4


class _Pointer(anywidget.AnyWidget):
    _esm = "".join(
        Path(__file__).with_name(name).read_text(encoding="utf-8")
        for name in ("map_pointer.js", "map_scene.js")
    )
    picture = traitlets.Dict(map_drawing.PICTURE).tag(sync=True)
    start = traitlets.Dict().tag(sync=True)
    chosen = traitlets.Any(None).tag(sync=True)
    marks: Any = traitlets.List().tag(sync=True)
    is_aiming = traitlets.Bool(False).tag(sync=True)
    position = traitlets.Any((0, -3, 1)).tag(sync=True)
    quaternion = traitlets.Any((0, 0, 0, 1)).tag(sync=True)
    is_dark = traitlets.Bool(False).tag(sync=True)


class MapScene(ipywidgets.Box):
    """`on_click` is told the index of the view under each click, or None, and the click's ray."""

    def __init__(self, on_click: Callable[[int | None, Ray], None]):
        self.drawing: MapDrawing | None = None
        self._framings = itertools.count()
        self._parts = {name: _empty(layer) for name, layer in LAYERS.items()}
        self.camera = three.PerspectiveCamera(fov=FOV_DEG, aspect=_ASPECT, near=map_drawing.NEAR)
        self.renderer = three.Renderer(
            three.Scene(children=list(self._parts.values()), background=None),
            self.camera,
            width=round(_ASPECT * HEIGHT), height=HEIGHT,
            antialias=True, alpha=True, clearOpacity=0,
        )  # fmt: skip
        self._pointer = pointer = _Pointer()
        pointer.on_msg(lambda _, click, __: on_click(click["view"], _ray(**click["ray"])))
        pointer.observe(self._follow_theme, "is_dark")
        self._links = [
            ipywidgets.jsdlink((pointer, name), (self.camera, name))
            for name in ("position", "quaternion")
        ]
        self._follow_theme()
        super().__init__([self.renderer, pointer])

    def show(self, drawing: MapDrawing, view_colors: np.ndarray, reframe: bool) -> None:
        """Replace what is drawn."""
        self.drawing = drawing
        with self.renderer.hold():
            self._fill(drawing.shapes())
            self.color(view_colors)
        self.choose(None)
        self.frame(reframe)

    def fill(self, layer: str, arrays: dict[str, np.ndarray]) -> None:
        geometry = self._parts[layer].geometry
        with self.renderer.hold():
            for name, array in arrays.items():
                attribute = geometry.index if name == "index" else geometry.attributes[name]
                attribute.array = np.ascontiguousarray(array)
            if layer in FORMS:
                self._set_uniforms([layer], size=map_drawing.point_size(len(arrays["position"])))

    def reveal(self, form: str) -> None:
        for layer in FORMS:
            self._parts[layer].visible = layer == form

    def mark(self, marks: list[dict[str, Any]]) -> None:
        self._pointer.marks = marks

    def aim(self, is_aiming: bool) -> None:
        """Whether a click is for a point, and not for a camera."""
        self._pointer.is_aiming = is_aiming

    def color(self, view_colors: np.ndarray) -> None:
        assert self.drawing
        self._fill(self.drawing.camera_colors(view_colors))

    def filter(self, max_error_px: float, min_track_length: int) -> None:
        """Hide points in the shader, so that nothing is sent again."""
        self._set_uniforms(["sparse"], maxError=max_error_px, minTrack=min_track_length)

    def choose(self, view: int | None) -> None:
        """Outline one view, or none."""
        self._pointer.chosen = view

    def frame(self, moves: bool = True) -> None:
        """Stand upright, with the whole map in sight; or only take note of its cameras."""
        if drawing := self.drawing:
            self._pointer.start = {
                "frusta": drawing.frusta.tobytes(),
                "eye": drawing.eye.tolist(),
                "target": drawing.target.tolist(),
                "moves": moves,
                "count": next(self._framings),  # so that it is sent even if the rest is as it was
            }

    def _fill(self, layers: map_drawing.Arrays) -> None:
        for layer, arrays in layers.items():
            self.fill(layer, arrays)

    def _follow_theme(self, _: Any = None) -> None:
        self._set_uniforms(
            FORMS, **map_drawing.SHADES["dark" if self._pointer.is_dark else "light"]
        )

    def _set_uniforms(self, layers: Sequence[str], **values: float) -> None:
        changed = {name: {"value": float(value)} for name, value in values.items()}
        for material in (self._parts[layer].material for layer in layers):
            material.uniforms = {**material.uniforms, **changed}


def _ray(eye: list[float], direction: list[float], focal: float) -> Ray:
    return Ray(np.array(eye), np.divide(direction, np.linalg.norm(direction)), focal)


def _empty(layer: Layer) -> three.Object3D:
    """An object with nothing to draw yet. Its bounds go stale as it is refilled: none are used."""
    attributes = {
        name: three.BufferAttribute(np.zeros((6, size), dtype).squeeze(), True)
        for name, (dtype, size) in layer.attributes.items()
    }
    geometry = three.BufferGeometry(index=attributes.pop("index", None), attributes=attributes)
    material = getattr(three, layer.material)(**layer.looks)
    return getattr(three, layer.kind)(geometry, material, frustumCulled=False)
