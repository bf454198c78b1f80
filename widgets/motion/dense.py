"""`FlowViewer`: the three dense methods side by side."""

from typing import Any

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.flow import arguments, pyramid
from typecv_tk.flow.dense import DenseFlow, dense_flow
from typecv_tk.widgets import palette
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Lines, arrows
from typecv_tk.widgets.motion import controls, pictures
from typecv_tk.widgets.motion.tuning import MotionView
from typecv_tk.widgets.motion.zooming import ZoomCanvas
from typecv_tk.widgets.parts import Row, Tag, Tags, Toolbar

TITLES = {"lk": "Lucas–Kanade", "horn_schunck": "Horn–Schunck", "clg": "CLG"}
_PREVIEW_SIDE, _LEAST_SIDE = 160, 12
_FULL_ERROR_PX = 2
_ARROWS_ACROSS = 22


class FlowViewer(MotionView):
    """Flow as colour or as error, for each method. Drag on a picture to cut through the fields.

    true_flow: (2,) or (H, W, 2). Without it, the error is what is left after warping `image1` back.
    settings: `lk_window`, `clg_window`, `show`, `levels`, `smoothness`, `penalty`, `median`,
    `matching`, and the `method` that `keywords` are for.
    `result` maps each method to its `DenseFlow`, and `errors` to its mean error.
    """

    def __init__(
        self,
        image0: ArrayLike,
        image1: ArrayLike,
        *,
        true_flow: ArrayLike | None = None,
        **settings: Any,
    ):
        self._greys = [*map(pictures.intensities, arguments.grey_pair(image0, image1, _LEAST_SIDE))]
        self._images = np.array(image0), np.array(image1)
        self._truth = pictures.known_flow(true_flow, self._greys[0])
        shape = self._greys[0].shape
        self._halvings = int(np.log2(min(max(shape) / _PREVIEW_SIDE, min(shape) / 32)).clip(0))
        self._small = [pictures.shrunk(grey, max(shape) >> self._halvings) for grey in self._greys]
        self._row, self._full_px = shape[0] // 2, 0.0
        self.result: dict[str, DenseFlow] = {}
        self.errors: dict[str, float] = {}
        self._solved: dict[str, Any] = {}  # the options that each result belongs to
        self._drawn: dict[str, Any] = {}
        super().__init__(shape)

        self.fields = {method: ZoomCanvas(title) for method, title in TITLES.items()}
        self.image = ZoomCanvas("First image")
        self.reference = ZoomCanvas("Second image" if true_flow is None else "True flow")
        self.profile = Chart("Along the line", aspect=min(shape[1] / shape[0], 2))
        first, second = pictures.displayable(image0=image0, image1=image1)
        self.image.show(pictures.dimmed(first))
        self.reference.show(second)
        for canvas in self._pictures():
            canvas.on_press(self._cut_at)
        self.legend = Tags()

        panels, in_first_row = [*self._pictures(), self.profile], 3
        if self.image.aspect < 0.9:
            in_first_row, self.profile.aspect = 5, 5
        most = pyramid.levels_that_fit(shape, _LEAST_SIDE, arguments.MAX_LEVELS)
        smoothness = ipywidgets.FloatLogSlider(1, min=-2.6, max=2.5, description="Smoothness")
        penalty = controls.dropdown("Penalty", ("charbonnier", "squared"), "charbonnier")
        show = ipywidgets.ToggleButtons(options=[("Flow", "flow"), ("Error", "error")])
        methods = [(title, method) for method, title in TITLES.items()]
        self.arrange(
            Toolbar(
                self.control("lk_window", controls.window_slider(shape, 9, 31, "LK window")),
                self.control("smoothness", smoothness),
                self.control("clg_window", controls.window_slider(shape, 5, 31, "CLG window", 1)),
                self._zoom_control(*self._pictures()),
            ),
            Toolbar(
                self.control("show", show),
                self.control("levels", controls.levels_slider(most, most)),
                self.control("penalty", penalty),
                self.control("median", controls.checkbox("Median filter")),
                self.control("matching", controls.checkbox("Start from matches")),
            ),
            Toolbar(
                self.control("method", controls.dropdown("Code for", methods, "clg")),
                self.code_line,
            ),
            Row(*panels[:in_first_row]),
            Row(*panels[in_first_row:]),
            self.legend,
        )
        self.set(**settings)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `dense_flow`, for the chosen `method`."""
        return self._options(self.settings["method"])

    def _call(self, keywords: str) -> str:
        return f"tk.dense_flow(image0, image1, {keywords})"

    def refresh(self) -> None:
        stale = self._stale()
        with self._working("solving", len(stale), images=len(stale)) as advance:
            for method in stale:
                options = self._options(method)
                self.result[method] = dense_flow(*self._images, **options)
                self._solved[method] = options
                advance(1)
        if not self._full_px:
            self._choose_colors()
        for method, canvas in self.fields.items():
            state = self._solved[method], self.settings["show"]
            if self._drawn.get(method) != state:
                self.errors[method] = error = self._draw(method, self.result[method].flow)
                unit = "of the contrast left" if self._truth is None else "px mean error"
                canvas.note, self._drawn[method] = f"{error:.3f} {unit}", state
        self._draw_arrows()
        self._draw_profile()
        self._draw_legend()

    def preview(self) -> bool:
        """The methods that the change affects, on small images."""
        if not self._halvings or not self._stale():
            return super().preview()
        for method in self._stale():
            options = self._options(method)
            options["levels"] = max(options["levels"] - self._halvings, 1)
            if window := options.get("window"):
                options["window"] = max(window >> self._halvings | 1, min(window, 3))
            self._draw(method, dense_flow(*self._small, max_backward_px=None, **options).flow)
            self.fields[method].note, self._drawn[method] = "preview", None
        return True

    def _pictures(self) -> list[ZoomCanvas]:
        return [*self.fields.values(), self.image, self.reference]

    def _options(self, method: str) -> dict[str, Any]:
        settings = self.settings
        names = ["levels", "median", "matching"] + ["smoothness", "penalty"] * (method != "lk")
        options = {"method": method} | {name: settings[name] for name in names}
        window = settings.get(f"{method}_window")
        return options | {"window": window} if window else options

    def _stale(self) -> list[str]:
        return [method for method in TITLES if self._solved.get(method) != self._options(method)]

    def _choose_colors(self) -> None:
        """Once, so that a colour keeps its meaning while the settings change."""
        flow = self.result["clg"].flow if self._truth is None else self._truth
        self._full_px = max(float(np.quantile(np.hypot(*np.nan_to_num(flow).T), 0.98)), 0.1)
        if self._truth is not None:
            colors = palette.flow_colors(self._truth, self._full_px)
            colors[np.isnan(self._truth).any(axis=2)] = palette.rgb(palette.GREY)
            self.reference.backdrop(colors)

    def _draw(self, method: str, flow: np.ndarray) -> float:
        """Show a field of full or preview size, and return its mean error."""
        is_full = flow.shape[:2] == self._greys[0].shape
        scale = self._greys[0].shape[1] / flow.shape[1]
        if self._truth is None:
            first, second = self._greys if is_full else self._small
            ends = pictures.pixel_grid(first.shape) + flow
            errors = np.abs(pictures.sampled(second, ends) - first) / (first.std() or 1)
            shares = errors
        else:
            truth = pictures.shrunk(np.ascontiguousarray(self._truth), max(flow.shape[:2]))
            errors = np.linalg.norm(flow * scale - truth, axis=2)
            shares = errors / _FULL_ERROR_PX
        if self.settings["show"] == "flow":
            self.fields[method].backdrop(palette.flow_colors(flow, self._full_px / scale))
        else:
            self.fields[method].backdrop(palette.heat(shares))
        return float(np.nanmean(errors))

    def _draw_arrows(self) -> None:
        flow = self.result["clg"].flow
        spacing = max(max(flow.shape) // _ARROWS_ACROSS, 2)
        y, x = np.mgrid[
            spacing // 2 : flow.shape[0] : spacing, spacing // 2 : flow.shape[1] : spacing
        ]
        tails, stretch = np.dstack([x, y]), 0.9 * spacing / self._full_px
        paths = arrows(tails, tails + stretch * flow[y, x], spacing / 4)
        self.image.draw(Lines(paths, palette.SELECTED, width=1, halo=True))
        self.image.note = f"CLG's flow, drawn ×{stretch:.1f}"

    def _draw_profile(self) -> None:
        row, width = self._row, self._greys[0].shape[1]
        line = Lines([(-1, row), (width, row)], palette.WHITE, width=1, dashed=True, halo=True)
        for canvas in self._pictures():
            canvas.overlay(line)
        curves = {palette.series(i): self.result[m].flow[row, :, 0] for i, m in enumerate(TITLES)}
        if self._truth is not None:
            curves = {palette.INK: self._truth[row, :, 0]} | curves
        low, high = np.nanquantile(list(curves.values()), (0.02, 0.98))
        margin = max(0.15 * (high - low), 0.25)
        self.profile.axes(Axis("x, px", 0, width - 1), Axis("u, px", low - margin, high + margin))
        self.profile.draw(
            *(Lines(np.column_stack([range(width), u]), color) for color, u in curves.items())
        )
        self.profile.note = f"y = {row}; drag on a picture"

    def _draw_legend(self) -> None:
        tags = [Tag(title, palette.series(i)) for i, title in enumerate(TITLES.values())]
        tags += [Tag("truth", palette.INK)] * (self._truth is not None)
        if self.settings["show"] == "flow":
            ways = {"→": (1, 0), "↓": (0, 1), "←": (-1, 0), "↑": (0, -1)}
            (colors,) = palette.flow_colors(np.array([list(ways.values())]), 1)
            for way, color in zip(ways, colors, strict=True):
                tags.append(Tag(f"{way} {self._full_px:.1f} px", f"#{color.tobytes().hex()}"))
        else:
            full = "the image's contrast" if self._truth is None else f"{_FULL_ERROR_PX} px"
            tags.append(Tag(f"off by {full} or more", palette.YELLOW))
        self.legend.show(*tags)

    def _cut_at(self, at: tuple[float, float]) -> None:
        self._row = pictures.pixel_of(at, self._greys[0].shape)[1]
        self._draw_profile()
