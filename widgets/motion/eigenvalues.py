"""`EigenvalueExplorer`: which windows can be tracked, and what rejecting the others gains."""

import math
from typing import Any

import cv2
import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow import arguments, pyramid, sparse
from typecv_tk.flow.corners import StructureTensor, structure_tensor
from typecv_tk.widgets import marks, palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Dots, Labels, Lines
from typecv_tk.widgets.motion import controls, pictures
from typecv_tk.widgets.motion.tuning import MotionView
from typecv_tk.widgets.motion.window import Window, direction_colors, kind_of
from typecv_tk.widgets.motion.zooming import ZoomCanvas, limit_height
from typecv_tk.widgets.parts import Column, Row, Tag, Tags, Toolbar

_GRID_POINTS = 600
# In units of the image's mean squared gradient. The first threshold is strict, to show all kinds.
_RANGE, _FIRST_THRESHOLD = (1e-4, 50), 0.15
_MAP_SIDE = 640
_KIND_COLORS = {"corner": palette.GOOD, "edge": palette.WARNING, "flat": palette.BAD}
_KIND_TIPS = {
    "corner": "Kept: both eigenvalues reach the threshold, so the motion is fixed both ways",
    "edge": "Rejected: only the motion across the edge can be seen",
    "flat": "Rejected: no motion can be seen",
}


class EigenvalueExplorer(MotionView):
    """Drag the threshold to keep or reject points; point at the image to look into a window.

    With `image1`, the points are tracked and their error is plotted against the share kept: from
    `true_flow`, (2,) or (H, W, 2), or else from their start once tracked back.
    points: (N, 2); by default a grid. settings: `min_eigenvalue`, `window`, `presmooth`, `weights`.
    `result` is the `StructureTensor`; `kept` and `errors_px` have a row for each of `points`.
    """

    result: StructureTensor
    kept: np.ndarray

    def __init__(
        self,
        image0: ArrayLike,
        image1: ArrayLike | None = None,
        *,
        true_flow: ArrayLike | None = None,
        points: ArrayLike | None = None,
        **settings: Any,
    ):
        self._grey = grey = arguments.grey_holding("image0", image0, 3)
        self._second = None if image1 is None else arguments.grey_pair(grey, image1, 3)[1]
        self._first = np.array(image0)
        self._truth = pictures.known_flow(true_flow, grey)
        if image1 is None and true_flow is not None:
            raise ValueError("true_flow is given without image1: give both, or neither")
        self.points = _grid(grey.shape) if points is None else _pixels(points, grey.shape)
        self.errors_px: np.ndarray | None = None
        self._energy = pyramid.gradient_energy(grey) or 1e-6
        self._range = low, high = self._energy * np.array(_RANGE)
        self._contrast = float(pictures.intensities(grey).std()) or 1.0
        self._point = grey.shape[1] // 2, grey.shape[0] // 2
        self._formed: dict[str, Any] = {}  # the settings that `result` belongs to
        self._shaded: Any = None  # and those of the map, with its zoom
        super().__init__(grey.shape)

        self.image, self.map = ZoomCanvas("Points"), ZoomCanvas("Smaller eigenvalue")
        self.patch, self.gradients = Canvas("Window"), Chart("Gradients", aspect=1)
        self.scatter, self.curve = Chart("Eigenvalues", aspect=1.25), Chart("Error", aspect=1.25)
        self.status = Tags()
        self.image.show(*pictures.displayable(image0=image0))
        self.image.note = "point anywhere"
        self.map.note, self.scatter.note = "grey below the threshold", "drag the threshold"
        self.scatter.axes(
            Axis("larger, λ₁", low, high, log=True), Axis("smaller, λ₂", low, high, log=True)
        )
        for canvas in (self.image, self.map):
            canvas.on_hover(self._look_at)
            canvas.on_press(self._look_at)
        self.scatter.on_hover(self._look_at_nearest)
        self.scatter.on_press(lambda at: self._move_threshold(at[1]))
        self.curve.on_press(lambda at: self._keep_share(at[0]))

        threshold = ipywidgets.FloatLogSlider(
            float(f"{_FIRST_THRESHOLD * self._energy:.2g}"),
            min=np.floor(np.log10(low)),
            max=np.ceil(np.log10(high)),
            step=0.02,
            description="Threshold",
            readout_format=".1e",
        )
        self.arrange(
            Toolbar(
                self.control("min_eigenvalue", threshold),
                self.control("window", controls.window_slider(grey.shape)),
                self.control("presmooth", controls.presmooth_slider()),
                self.control(
                    "weights", controls.dropdown("Weights", ("gaussian", "uniform"), "gaussian")
                ),
            ),
            Toolbar(self._zoom_control(self.image, self.map), self.code_line),
            *self._panels(),
        )
        self.set(**settings)

    @property
    def point(self) -> tuple[int, int]:
        """The pixel whose window is shown. Assign to move it."""
        return self._point

    @point.setter
    def point(self, point: ArrayLike) -> None:
        self._point = pictures.pixel_inside(point, self._grey.shape)
        with self.at_once():
            self._focus_on(self._point)
            self._draw_window()

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `track`, which then finds the points that are not `kept` flat or on an edge."""
        return {name: value for name, value in self.settings.items() if name != "zoom"}

    def _call(self, keywords: str) -> str:
        return f"tk.track(image0, image1, points, {keywords})"

    def refresh(self) -> None:
        if self.preview():
            with self._working("tracking"):
                self.errors_px = self._tracking_errors()
            self._draw_curve()

    def preview(self) -> bool:
        """All but the tracking."""
        options = self.keywords
        threshold = options.pop("min_eigenvalue")
        if options != self._formed:
            with self._working("forming the tensors"):
                self._form_tensors(options)
        if self._shaded != (options, self._zoom):
            eigenvalues = pictures.shrunk(self.result.min_eigenvalue, _MAP_SIDE * self._zoom)
            self._shades, self._shaded = self._shade(eigenvalues), (options, self._zoom)
        self.kept = self._eigenvalues[:, 1] >= threshold
        self._draw_points(threshold)
        self._draw_map(threshold)
        self._draw_window()
        self._draw_curve()
        return self._second is not None and self.errors_px is None

    def _panels(self) -> list[ipywidgets.Widget]:
        """The small ones go below a wide image, and beside a tall one."""
        charts = [self.scatter] + [self.curve] * (self._second is not None)
        small = [self.patch, self.gradients, *charts]
        if self.image.aspect >= 1:
            weights = [1, 1, *(chart.aspect for chart in charts)]
            return [Row(self.image, self.map), self.status, Row(*small, weights=weights)]
        beside, weight = Column(Row(*small[:2]), Row(*charts)), max(self.image.aspect, 0.5)
        limit_height(beside, 1.2)
        return [Row(self.image, self.map, beside, weights=(weight, weight, 1.05)), self.status]

    def _form_tensors(self, options: dict[str, Any]) -> None:
        self.result = tensor = structure_tensor(self._first, **options)
        if options["presmooth"] != self._formed.get("presmooth"):
            blur = options["presmooth"]
            (self._blurred,) = pyramid.pyramid_levels(self._grey, levels=1, presmooth=blur)
        x, y = self.points.T
        self._eigenvalues = np.column_stack(
            [tensor.max_eigenvalue[y, x], tensor.min_eigenvalue[y, x]]
        )
        self._formed, self.errors_px = options, None

    def _shade(self, eigenvalues: Any) -> np.ndarray:
        """Bytes that rise with the logarithm, over the range shown."""
        low, high = map(float, self._range)
        logarithms = np.log(np.clip(eigenvalues / low, 1, high / low))
        return (logarithms * (255 / math.log(high / low))).astype(np.uint8)

    def _tracking_errors(self) -> np.ndarray:
        assert self._second is not None
        untested = dict.fromkeys(("min_eigenvalue", "max_residual", "max_backward_px"))
        options: dict[str, Any] = self._formed | untested | {"rivals": False}
        there = sparse.track(self._grey, self._second, self.points, **options)
        if self._truth is not None:
            return np.hypot(*(there.flow - self._truth[tuple(self.points.T[::-1])]).T)
        back = sparse.track(self._second, self._grey, there.points, **options)
        return np.hypot(*(there.flow + back.flow).T)

    def _draw_points(self, threshold: float) -> None:
        is_edge = ~self.kept & (self._eigenvalues[:, 0] >= threshold)
        rows = {"corner": self.kept, "edge": is_edge, "flat": ~self.kept & ~is_edge}
        groups = [(rows[kind], color) for kind, color in _KIND_COLORS.items()]
        self.image.draw(*(Dots(self.points[r], c, radius=2.5, halo=True) for r, c in groups))

        (low, high), shown = self._range, self._eigenvalues.clip(*self._range)
        names = {"flat": (low, threshold, "lb"), "edge": (high, threshold, "rt")}
        names["corner"] = high, threshold, "rb"
        self.scatter.draw(
            Lines([(low, low), (high, high)], palette.MUTED, width=1, dashed=True),
            *(Dots(shown[r], c, radius=2, opacity=0.6, clipped=False) for r, c in groups),
            Lines([(low, threshold), (high, threshold)]),
            *(
                Labels((x, y), texts=[kind], anchor=anchor)
                for kind, (x, y, anchor) in names.items()
            ),
        )
        counts = [
            Tag(f"{rows[kind].sum()} {kind}", color, _KIND_TIPS[kind])
            for kind, color in _KIND_COLORS.items()
        ]
        self._counts = Tag(f"{self.kept.sum()} of {len(self.kept)} kept"), *counts

    def _draw_map(self, threshold: float) -> None:
        cut, top = int(self._shade(np.float32(threshold))), int(self._shades.max())
        table = palette.heat(0.45 + 0.55 * (np.arange(256) - cut) / max(top - cut, 1))
        table[:cut] = 25 + np.arange(cut)[:, None] // 3
        self.map.backdrop(cv2.applyColorMap(self._shades, table[:, None]))

    def _draw_window(self) -> None:
        settings, at = self.settings, self._point[::-1]
        side, threshold = settings["window"], settings["min_eigenvalue"]
        eigenvalues, directions = np.linalg.eigh(self.result.matrix[at].astype(float))
        smaller, larger = eigenvalues = eigenvalues.clip(0)
        kind = kind_of(smaller, larger, threshold)
        color = _KIND_COLORS[kind]

        # How far noise could move the estimate. It fits in the circle just if the window is kept.
        doubt = directions * np.sqrt(threshold / eigenvalues.clip(threshold / 25))

        def ellipses(centre: Any, radius: float) -> list[marks.Mark]:
            outline = marks.ellipse(centre, radius * doubt)
            circle = marks.ellipse(centre, radius * np.eye(2))
            return [
                Lines(outline, color, filled=True, opacity=0.25),
                Lines(circle, palette.WHITE, width=1, dashed=True, halo=True),
                Lines(outline, color, width=2, halo=True),
            ]

        corners = np.add(self._point, [[-side / 2], [side / 2]])
        box = Lines(marks.rectangle(*corners), palette.SELECTED, halo=True)
        self.image.overlay(*ellipses(self._point, max(self._grey.shape) / 20 / self._zoom), box)
        self.map.overlay(box)
        ring = np.clip((larger, smaller), *self._range)
        self.scatter.overlay(
            Dots(ring, palette.SELECTED, radius=5, halo=True, clipped=False),
        )

        sigma = arguments.window_sigma(side, settings["weights"], None)
        window = Window(self._blurred, self._point, side, sigma)
        reach = max(2.5 * window.contrast, self._contrast)
        self.patch.show(pictures.around(window.template, window.mean, reach), smooth=False)
        self.patch.draw(*ellipses((side // 2,) * 2, side / 4))
        self.patch.note = f"{kind} at {self._point}"

        gradients = window.gradients.reshape(-1, 2)[window.typical_pixels(250, window.weights)]
        limit = 3 * np.sqrt(max(larger, self._energy))
        self.gradients.axes(Axis("∂I/∂x", -limit, limit), Axis("∂I/∂y", limit, -limit))
        self.gradients.draw(
            Dots(gradients, direction_colors(gradients), radius=2, opacity=0.7),
            Lines(marks.ellipse((0, 0), 2 * directions * np.sqrt(eigenvalues))),
        )
        reading = Tag(f"this window: λ₁ {larger:.1e}, λ₂ {smaller:.1e}", palette.SELECTED)
        self.status.show(*self._counts, reading)

    def _draw_curve(self) -> None:
        if self.errors_px is None:
            self.curve.note = "tracking…"
            return
        order = np.argsort(-self._eigenvalues[:, 1], kind="stable")
        errors = self.errors_px[order]
        known = np.isfinite(errors)
        with np.errstate(invalid="ignore"):
            means = (np.nancumsum(errors) / known.cumsum()).clip(1e-4)
        curve = np.column_stack([np.arange(1, len(order) + 1) / len(order), means])
        low, high = (extreme.reduce(means, initial=0.1) for extreme in (np.fmin, np.fmax))
        label = "mean px, there and back" if self._truth is None else "mean px from the truth"
        x = Axis("share kept", 0, 1, format=".0%")
        self.curve.axes(x, Axis(label, low / 2, max(2 * high, 1), log=True))
        count = int(self.kept.sum())
        self.curve.draw(
            Lines(curve[max(count - 1, 0) :], palette.BAD, width=2),
            Lines(curve[:count], palette.GOOD, width=2),
            Dots(curve[max(count - 1, 0) : count], radius=4, clipped=False),
        )
        kept = f"{means[count - 1]:.2f} px kept, " if count else ""
        self.curve.note = f"{kept}{means[-1]:.2f} px in all"

    def _look_at(self, at: tuple[float, float] | None) -> None:
        """Unlike an assignment to `point`, it leaves the zoom's centre to clicks."""
        if at is not None:
            self._point = pictures.pixel_of(at, self._grey.shape)
            with self.at_once():
                self._draw_window()

    def _look_at_nearest(self, at: tuple[float, float] | None) -> None:
        if at is not None:
            offsets = np.log(self._eigenvalues.clip(*self._range) / at)
            self._look_at(self.points[np.hypot(*offsets.T).argmin()])

    def _move_threshold(self, eigenvalue: float) -> None:
        self.set(min_eigenvalue=float(np.clip(eigenvalue, *self._range)))

    def _keep_share(self, share: float) -> None:
        self._move_threshold(np.quantile(self._eigenvalues[:, 1], 1 - share))


def _grid(shape: tuple[int, ...]) -> np.ndarray:
    spacing = max(2, round(np.sqrt(shape[0] * shape[1] / _GRID_POINTS)))
    rows, columns = (np.arange((side - 1) % spacing // 2, side, spacing) for side in shape)
    inner = [values[1:-1] if len(values) > 2 else values for values in (columns, rows)]
    return np.reshape(np.meshgrid(*inner), (2, -1)).T


def _pixels(points: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    values = checks.points("points", points)
    if len(values) == 0 or not sparse.is_inside(values, (shape[1], shape[0])).all():
        raise ValueError("points is empty or leaves image0: give points inside it, or None")
    return np.array([pictures.pixel_of(point, shape) for point in values])
