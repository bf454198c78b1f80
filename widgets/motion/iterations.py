"""`LKExplorer`: one point, through every level and iteration."""

from functools import partial
from typing import Any

import cv2
import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.flow import arguments, pyramid, sparse
from typecv_tk.flow.corners import good_features
from typecv_tk.flow.sparse import Tracks, TrackStatus, track
from typecv_tk.widgets import marks, palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Dots, Labels, Lines
from typecv_tk.widgets.motion import controls, pictures, reasons
from typecv_tk.widgets.motion.tuning import MotionView
from typecv_tk.widgets.motion.window import Window, kind_of
from typecv_tk.widgets.motion.zooming import ZoomCanvas, limit_height
from typecv_tk.widgets.parts import Notes, Row, Tag, Tags, Toolbar

_DISPLAY_ONLY = ("step", "frame", "zoom")
_LEAST_REACH, _MOST_REACH = 4, 16  # of the charts around the path, in the level's pixels
_SURFACE_SIDE, _SURFACE_BANDS = 256, 12
_LINE_COUNT, _CANDIDATE_CORNERS = 90, 12
_REJECTIONS = {
    "flat": Tag("rejected: flat", palette.BAD, "Every motion fits about as well"),
    "edge": Tag("rejected: edge", palette.BAD, "Motion along the edge cannot be seen"),
}


class LKExplorer(MotionView):
    """Click or drag on the image to track a point, and step through the iterations.

    point: where to begin; by default a strong corner. `true_flow`, (2,) or (H, W, 2), is marked.
    settings: keywords of `track`. `result` holds the `Tracks` of `point`, with its history.
    """

    result: Tracks

    def __init__(
        self,
        image0: ArrayLike,
        image1: ArrayLike,
        *,
        point: ArrayLike | None = None,
        true_flow: ArrayLike | None = None,
        **settings: Any,
    ):
        self._greys = arguments.grey_pair(image0, image1, 3)
        self._images = np.array(image0), np.array(image1)
        self._frames = pictures.displayable(image0=image0, image1=image1)
        self._truth = pictures.known_flow(true_flow, self._greys[0])
        shape = self._greys[0].shape
        self._point = pictures.pixel_inside(self._corner() if point is None else point, shape)
        self._contrast = float(pictures.intensities(self._greys[0]).std()) or 1.0
        self._tracked: Any = None  # the point and settings that `result` belongs to
        self._shown: dict[str, Any] = {}
        super().__init__(shape)

        self.image = ZoomCanvas("Image", note="click or drag")
        self.surface, self.lines = Chart("Error surface"), Chart("Constraint lines")
        for chart in (self.surface, self.lines):
            chart.aspect = 1
            limit_height(chart, 1)
        self.template, self.moved = Canvas("Template"), Canvas("Warped window")
        self.difference, self.progress = Canvas("Residual"), Chart("Convergence", aspect=2.4)
        self.status, self._player = Tags(), controls.Player("Step", 450)
        self.reason = Notes()
        self.image.on_press(lambda at: setattr(self, "point", at))
        self.progress.on_press(lambda at: self.set(step=self._nearest_step(at[0])))

        most_levels = pyramid.levels_that_fit(shape, sparse.MIN_LEVEL_SIDE, 8)
        frames = ipywidgets.ToggleButtons(options=[("First", 0), ("Second", 1)])
        self.arrange(
            Toolbar(
                self.control("window", controls.window_slider(shape)),
                self.control("levels", controls.levels_slider(4, most_levels)),
                self.control("presmooth", controls.presmooth_slider()),
                self.control(
                    "weights", controls.dropdown("Weights", ("gaussian", "uniform"), "gaussian")
                ),
            ),
            Toolbar(
                self.control("frame", frames),
                self._player,
                self.control("step", self._player.slider),
                self._zoom_control(self.image),
            ),
            self.code_line,
            Row(
                self.image, self.surface, self.lines, weights=(min(shape[1] / shape[0], 2.4), 1, 1)
            ),
            self.status,
            self.reason,
            Row(self.template, self.moved, self.difference, self.progress, weights=(1, 1, 1, 2.4)),
        )
        self._focus_on(self._point)
        adjustable, self._fixed = controls.split(settings, self.controls)
        self.set(**adjustable)

    @property
    def point(self) -> tuple[int, int]:
        """The pixel of the first image that is tracked. Assign to move it."""
        return self._point

    @point.setter
    def point(self, point: ArrayLike) -> None:
        self._point = pictures.pixel_inside(point, self._greys[0].shape)
        self._focus_on(self._point)
        self.set()

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `track`."""
        return {k: v for k, v in self.settings.items() if k not in _DISPLAY_ONLY} | self._fixed

    def _call(self, keywords: str) -> str:
        return f"tk.track(image0, image1, [{self._point}], {keywords})"

    def refresh(self) -> None:
        options = self.keywords
        if self._tracked != (self._point, options):
            with self._working("tracking"):
                self._track(options)
        if self._changes("frame"):
            self.image.show(self._frames[self.settings["frame"]])
        self._shown = self.settings

        step = self.settings["step"]
        level, flow = int(self._levels[step]), self._flows[step]
        sigma = arguments.window_sigma(options["window"], options["weights"], options.get("sigma"))
        first, second = (levels[level] for levels in self._pyramids)
        centre, gain_bias = np.divide(self._point, 2**level), options.get("gain_bias", True)
        # As in `track`, the levels above full size weigh their pixels alike.
        window = Window(first, centre, options["window"], np.inf if level else sigma)
        moved = window.moved(second, flow / 2**level, gain_bias)
        self._draw_image(flow, (window.radius + 0.5) * 2**level)
        self._draw_windows(window, moved, level, flow)
        self._draw_flow_plane(window, second, moved, step, gain_bias)
        self._draw_progress(step)

    def _corner(self) -> np.ndarray:
        """A strong one in the middle half of the image that tracks cleanly, or else the centre."""
        height, width = self._greys[0].shape
        middle = np.zeros((height, width), bool)
        middle[height // 4 : -height // 4, width // 4 : -width // 4] = True
        corners = good_features(self._greys[0], max_count=_CANDIDATE_CORNERS, mask=middle)
        if not len(corners) or min(height, width) < 21:
            return np.array([width // 2, height // 2])
        tracks = track(*self._greys, corners)
        return corners[np.where(tracks.ok, tracks.residual, np.inf).argmin()]

    def _changes(self, *names: str) -> bool:
        return any(self._shown.get(name) != self.settings[name] for name in names)

    def _track(self, options: dict[str, Any]) -> None:
        if self._changes("levels", "presmooth"):
            depth = {name: options[name] for name in ("levels", "presmooth")}
            self._pyramids = [pyramid.pyramid_levels(grey, **depth) for grey in self._greys]
        follow = partial(track, *self._images, [self._point], **options)
        self.result = run = follow(history=True)
        if run.status[0] == TrackStatus.FLAT_OR_EDGE:
            # A rejected window takes no steps. Those that it would take show why.
            run = follow(history=True, min_eigenvalue=None)
        assert run.history is not None
        history = run.history[0]
        first_level = history.level[0] if len(history.level) else 0
        self._flows = np.vstack([options.get("initial_flow", (0, 0)), history.flow])
        self._levels = np.r_[first_level, history.level]
        self._residuals = history.residual
        is_asked_for = self._shown and self._changes("step")
        with self.quietly():
            self._player.reset(len(history.level), self.settings["step"] if is_asked_for else None)
        self._tracked = self._point, options
        self.status.show(*self._verdict(options))
        self.reason.show(*reasons.why_lost(self.result, options))

    def _verdict(self, options: dict[str, Any]) -> list[Tag]:
        result = self.result
        status = TrackStatus(result.status[0])
        smaller, larger = result.min_eigenvalue[0], result.max_eigenvalue[0]
        tags = [controls.STATUS_TAGS[status], Tag(f"point {self._point}")]
        if status == TrackStatus.FLAT_OR_EDGE:
            bounds = sparse.eigenvalue_bounds(options.get("min_eigenvalue", "auto"), self._greys[0])
            tags[0] = _REJECTIONS.get(kind_of(smaller, larger, *bounds), tags[0])
        else:
            tags.append(Tag(f"flow {pictures.pair_text(result.flow[0])}", palette.SELECTED))
        if np.isfinite(truth := self._true_flow()).all():
            error = np.hypot(*(self._flows[-1] - truth))
            tags.append(Tag(f"true {pictures.pair_text(truth)}", palette.PINK))
            tags.append(Tag(f"off by {error:.2f} px", tip="After the last step shown"))
        tip = "The structure tensor's eigenvalues, in (intensity per pixel)²"
        return [*tags, Tag(f"λ₁ {larger:.2g}", tip=tip), Tag(f"λ₂ {smaller:.2g}", tip=tip)]

    def _true_flow(self) -> np.ndarray:
        return np.full(2, np.nan) if self._truth is None else self._truth[self._point[::-1]]

    def _draw_image(self, flow: np.ndarray, radius: float) -> None:
        start, end = np.array(self._point), self._point + flow
        barb = self._greys[0].shape[1] / 60 / self._zoom
        self.image.draw(
            Lines(marks.rectangle(start - radius, start + radius), palette.CYAN, halo=True),
            Lines(marks.rectangle(end - radius, end + radius), palette.SELECTED, halo=True),
            Lines(marks.arrows(start, end, barb), palette.SELECTED, halo=True),
        )

    def _draw_windows(self, window: Window, moved: np.ndarray, level: int, flow: Any) -> None:
        # The floor keeps a flat window flat, where a stretch would make texture of its noise.
        reach = max(2.5 * window.contrast, self._contrast)
        self.template.show(pictures.around(window.template, window.mean, reach), smooth=False)
        self.moved.show(pictures.around(moved, window.mean, reach), smooth=False)
        self.difference.show(palette.signed((moved - window.template) / reach), smooth=False)
        outline = marks.rectangle((-0.5, -0.5), np.full(2, 2 * window.radius + 0.5))
        self.template.draw(Lines(outline, palette.CYAN, width=5))
        self.moved.draw(Lines(outline, palette.SELECTED, width=5))
        self.template.note = f"level {level}, " + (f"1/{2**level} size" if level else "full size")
        self.difference.note = "warped − template"
        self.surface.note = f"at {pictures.pair_text(flow)}"

    def _draw_flow_plane(
        self, window: Window, second: np.ndarray, moved: np.ndarray, step: int, gain_bias: bool
    ) -> None:
        """Both charts show the flows around this level's path, in full-size pixels."""
        (steps,) = np.nonzero(self._levels == self._levels[step])
        start, scale, flow = max(steps[0] - 1, 0), 2.0 ** self._levels[step], self._flows[step]
        path = self._flows[start : steps[-1] + 1]
        middle = (path.min(axis=0) + path.max(axis=0)) / 2
        reach = int(np.clip(np.ptp(path, axis=0).max() / 2 / scale + 3, _LEAST_REACH, _MOST_REACH))
        half = (reach + 0.5) * scale
        (left, top), (right, bottom) = middle - half, middle + half
        axes = Axis("u, px", left, right), Axis("v, px", bottom, top)
        truth = Dots(
            self._true_flow(), palette.PINK, radius=8, hollow=True, halo=True, tips=["true flow"]
        )
        here = Dots(flow, palette.SELECTED, radius=4.5, halo=True, tips=[f"after step {step}"])

        errors = window.squared_errors(second, middle / scale, reach, gain_bias)
        self.surface.axes(*axes, grid=False)
        self.surface.backdrop(_contours(errors, least_top=self._contrast / 2))
        taken = path[: step - start + 1]
        self.surface.draw(
            Lines(path, palette.WHITE, width=1, dashed=True, opacity=0.7),
            Lines(taken, palette.WHITE, width=2, halo=True),
            Dots(taken, palette.WHITE, radius=2.5, halo=True),
            truth,
            here,
        )

        ends, colors = window.constraint_lines(moved, _LINE_COUNT, 4 * reach)
        following = self._flows[step + 1 : steps[-1] + 1][:1]
        self.lines.axes(*axes)
        self.lines.note = f"of {len(ends)} pixels, by direction"
        self.lines.draw(
            Lines(flow + ends * scale, colors, width=1, opacity=0.6),
            Lines(marks.arrows([flow] * len(following), following, half / 14), width=2),
            truth,
            here,
        )

    def _draw_progress(self, step: int) -> None:
        count, levels = len(self._residuals), self._levels[1:]
        points = np.column_stack([np.arange(count) + 1, self._residuals.clip(1e-3, 10)])
        low = min(0.05, points[:, 1].min(initial=1) / 2)
        high = max(2, points[:, 1].max(initial=1) * 2)
        x = Axis("step", 0.5, max(count, 4) + 0.5, whole=True)
        self.progress.axes(x, Axis("residual / contrast", low, high, log=True))
        drawn: list[marks.Mark] = []
        for level in np.unique(levels):
            run, color = points[levels == level], palette.series(level)
            tips = [f"step {i:.0f}, level {level}: {residual:.3f}" for i, residual in run]
            name = Labels((run[:, 0].mean(), high), color, texts=[f"L{level}"], anchor="mt")
            drawn += [Lines(run, color), Dots(run, color, tips=tips), name]
        ring = Dots(points[max(step - 1, 0) : step], radius=6, hollow=True, clipped=False)
        self.progress.draw(*drawn, ring)
        is_rejected = self.result.status[0] == TrackStatus.FLAT_OR_EDGE
        self.progress.note = f"step {step} of {count}" + ", were it not rejected" * int(is_rejected)

    def _nearest_step(self, x: float) -> int:
        return min(round(x), len(self._residuals))


def _contours(squared_errors: np.ndarray, least_top: float) -> np.ndarray:
    """Bands of RMS error, darkest where the fit is best."""
    fine = cv2.resize(squared_errors, (_SURFACE_SIDE,) * 2, interpolation=cv2.INTER_CUBIC)
    errors = np.sqrt(np.maximum(fine, 0))
    bands = np.floor(errors / max(errors.max(), least_top) * _SURFACE_BANDS)
    return palette.heat(0.85 * bands / _SURFACE_BANDS)
