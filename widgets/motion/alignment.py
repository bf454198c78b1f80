"""`AlignmentExplorer`: the four algorithms, racing from one start."""

import time
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow import arguments, pyramid, warps
from typecv_tk.flow.alignment import Alignment, align
from typecv_tk.flow.normal_equations import LOSSES
from typecv_tk.progress import Advance
from typecv_tk.widgets import palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Dots, Labels, Lines
from typecv_tk.widgets.motion import controls, pictures
from typecv_tk.widgets.motion.tuning import MotionView
from typecv_tk.widgets.motion.zooming import ZoomCanvas, limit_height
from typecv_tk.widgets.parts import Row, Tag, Tags, Toolbar

_NAMES = {algorithm: algorithm.replace("_", " ").capitalize() for algorithm in warps.ALGORITHMS}
_COLORS = {algorithm: palette.series(i) for i, algorithm in enumerate(warps.ALGORITHMS)}
# Each is thinner than the one before, so that all show where they agree.
_WIDTHS = dict(zip(warps.ALGORITHMS, (8, 5.5, 3.5, 1.5), strict=True))
_DIFFERENCE_SIDE, _LEAST_SIDE = 200, 12
_USUAL = "inverse_compositional"
_NOT_RACED = ("step", "zoom", "algorithm")
_UNSEEN = np.uint8(128)


class AlignmentExplorer(MotionView):
    """Drag on the image to move the start, and step or play through the iterations.

    initial, true_matrix: 3×3, from the template's pixels to the image's.
    settings: keywords of `align`. All algorithms race, and `algorithm` is the one that `keywords`
    are for. `result` maps each algorithm that serves the warp to its `Alignment`.
    """

    def __init__(
        self,
        template: ArrayLike,
        image: ArrayLike,
        *,
        initial: ArrayLike | None = None,
        true_matrix: ArrayLike | None = None,
        **settings: Any,
    ):
        self._template = pictures.intensities(arguments.grey_holding("template", template, 5))
        self._image = pictures.intensities(arguments.grey_holding("image", image, 5))
        self._images = np.array(template), np.array(image)
        self._initial = np.eye(3) if initial is None else _matrix("initial", initial)
        self._truth = None if true_matrix is None else _matrix("true_matrix", true_matrix)
        self._corners = warps.corners_of(self._template.shape[::-1])
        self.result: dict[str, Alignment] = {}
        self._raced: dict[str, Any] = {}  # the options that `result` belongs to
        self._milliseconds: dict[str, float] = {}
        super().__init__(self._image.shape)

        self.image, self.template = ZoomCanvas("Image", note="drag the start"), Canvas("Template")
        self.race, self.status = Chart("Race", aspect=1.5), Tags()
        limit_height(self.race, self.race.aspect)
        self.differences = {algorithm: Canvas(name) for algorithm, name in _NAMES.items()}
        self.image.show(pictures.dimmed(*pictures.displayable(image=image)))
        self.template.show(*pictures.displayable(template=template))
        self.image.on_press(self._move_start)
        self._player = controls.Player("Step", 250)

        most = pyramid.levels_that_fit(self._template.shape + self._image.shape, _LEAST_SIDE, 16)
        names = [(name, algorithm) for algorithm, name in _NAMES.items()]
        self.arrange(
            Toolbar(
                self.control("warp", controls.dropdown("Warp", warps.GENERATORS, "affine")),
                self.control("loss", controls.dropdown("Loss", LOSSES, "tukey")),
                self.control("levels", controls.levels_slider(most, most)),
                self._player,
                self.control("step", self._player.slider),
            ),
            Toolbar(
                self._zoom_control(self.image),
                self.control("algorithm", controls.dropdown("Code for", names, _USUAL)),
                self.code_line,
            ),
            Row(self.image, self.race, weights=(min(self.image.aspect, 2), self.race.aspect)),
            self.status,
            Row(self.template, *self.differences.values()),
        )
        self._focus_on(warps.apply(self._initial, self._corners.mean(axis=0)))
        adjustable, self._fixed = controls.split(settings, self.controls)
        # The kernels compile here, so that the race is not timed with that.
        for algorithm in _NAMES:
            align(self._template, self._image, algorithm=algorithm, levels=1, iterations=1)
        self.set(**adjustable)

    @property
    def initial(self) -> np.ndarray:
        """The start, as the nearest warp of the chosen family. Assign to race again."""
        return warps.nearest(self.settings["warp"], self._initial)

    @initial.setter
    def initial(self, matrix: ArrayLike) -> None:
        self._initial = _matrix("initial", matrix)
        self.set()

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `align`, for the chosen `algorithm`, or the default if it cannot race."""
        algorithm = self.settings["algorithm"]
        algorithm = algorithm if _serves(algorithm, self.settings["warp"]) else _USUAL
        return {"algorithm": algorithm} | self._options() | self._fixed

    def _call(self, keywords: str) -> str:
        return f"tk.align(template, image, {keywords})"

    def refresh(self) -> None:
        if self._options() != self._raced:
            with self._working("racing", len(_NAMES)) as advance:
                self._run(self._options(), advance)
        step = self.settings["step"]
        matrices = {name: path[min(step, len(path) - 1)] for name, path in self._paths.items()}
        self._draw_outlines(
            *(
                Lines(self._outline(matrix), _COLORS[algorithm], width=_WIDTHS[algorithm])
                for algorithm, matrix in matrices.items()
            )
        )
        for algorithm in _NAMES:
            self._draw_difference(algorithm, matrices.get(algorithm))
        self._draw_race(step)

    def preview(self) -> bool:
        """Only the start, if the race must be run again."""
        if self._options() == self._raced:
            return super().preview()
        self._draw_outlines()
        self.race.note = "racing…"
        return True

    def _options(self) -> dict[str, Any]:
        chosen = {name: value for name, value in self.settings.items() if name not in _NOT_RACED}
        return chosen | {"initial": self.initial.tolist()}

    def _run(self, options: dict[str, Any], advance: Advance) -> None:
        self.result, tags = {}, []
        template, image = self._images
        for algorithm, name in _NAMES.items():
            if not _serves(algorithm, options["warp"]):
                tip = "It needs ∂W/∂x to be the same at every pixel"
                tags.append(Tag(f"{name}: no homographies", palette.GREY, tip))
                continue
            start = time.perf_counter()
            found = align(template, image, algorithm=algorithm, **options, **self._fixed)
            elapsed = (
                f"{len(found.history.level)} steps, {1e3 * (time.perf_counter() - start):.0f} ms"
            )
            outcome = elapsed if found.converged else "did not converge"
            tip = f"{name}: {elapsed}; residual {found.residual:.3f}"
            tags.append(Tag(outcome, _COLORS[algorithm], tip))
            self.result[algorithm] = found
            advance(1)
        self._paths = {
            algorithm: np.concatenate([[self.initial], found.history.matrix])
            for algorithm, found in self.result.items()
        }
        with self.quietly():
            self._player.reset(max(map(len, self._paths.values())) - 1)
        self._raced = options
        self.status.show(*tags)

    def _outline(self, matrix: np.ndarray) -> np.ndarray:
        return warps.apply(matrix, self._corners[[0, 1, 2, 3, 0]])

    def _draw_outlines(self, *racers: Lines) -> None:
        start = Lines(self._outline(self.initial), palette.WHITE, dashed=True, halo=True)
        truth = np.empty((0, 2)) if self._truth is None else self._outline(self._truth)[:4]
        rings = Dots(truth, palette.SELECTED, radius=8, hollow=True, halo=True, tips=["truth"] * 4)
        self.image.draw(start, *racers, rings)

    def _draw_difference(self, algorithm: str, matrix: np.ndarray | None) -> None:
        stride = -(-max(self._template.shape) // _DIFFERENCE_SIDE)
        template, canvas = self._template[::stride, ::stride], self.differences[algorithm]
        if matrix is None:
            canvas.show(np.full(template.shape, _UNSEEN))
            canvas.draw(_label("no homographies"))
            return
        found, pixels = self.result[algorithm], pictures.pixel_grid(template.shape) * stride
        places = np.nan_to_num(warps.apply(matrix, pixels))
        inside = ((places >= 0) & (places < self._image.shape[::-1])).all(axis=2)
        seen = pictures.sampled(self._image, places)
        gain, bias = (found.gain, found.bias) if found.converged else (1, 0)
        difference = (seen - gain * template - bias) / (gain * template.std() or 1)
        canvas.show(np.where(inside[..., None], palette.signed(difference / 3), _UNSEEN))
        border = canvas.from_unit([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])
        left = np.linalg.norm(difference[inside]) / np.sqrt(max(inside.sum(), 1))
        text = f"{left:.0%} of the contrast left" if inside.any() else "outside the image"
        canvas.draw(Lines(border, _COLORS[algorithm], width=5), _label(text))

    def _draw_race(self, step: int) -> None:
        curves = {algorithm: self._curve(algorithm) for algorithm in self.result}
        steps, values = np.vstack([(4, 1), *curves.values()]).T
        label = "residual / contrast" if self._truth is None else "corner error, px"
        y = Axis(label, min(values.min() / 2, 0.09), values.max() * 2, log=True)
        self.race.axes(Axis("step", 0, steps.max(), whole=True), y)
        drawn: list[Any] = []
        for algorithm, curve in curves.items():
            done, color = curve[curve[:, 0] <= step], _COLORS[algorithm]
            tips = [f"{_NAMES[algorithm]}, step {i:.0f}: {value:.3g}" for i, value in done]
            width = _WIDTHS[algorithm] * 0.7
            drawn.insert(0, Lines(curve, palette.GREY, width=1, dashed=True))
            drawn.append(Lines(done, color, width=width))
            drawn.append(Dots(done, color, radius=1 + width / 2, tips=tips, clipped=False))
        self.race.draw(*drawn)
        self.race.note = f"step {step}"

    def _curve(self, algorithm: str) -> np.ndarray:
        """The step and the error, for each step."""
        if self._truth is None:
            first, errors = 1, self.result[algorithm].history.residual
        else:
            outlines = np.array([self._outline(matrix) for matrix in self._paths[algorithm]])
            misses = np.linalg.norm(outlines - self._outline(self._truth), axis=2)
            first, errors = 0, misses[:, :4].mean(axis=1)
        shown = np.nan_to_num(errors, nan=1e4).clip(1e-4, 1e4)
        return np.column_stack([first + np.arange(len(errors)), shown])

    def _move_start(self, at: tuple[float, float]) -> None:
        shift = np.eye(3)
        shift[:2, 2] = np.rint(at - warps.apply(self.initial, self._corners.mean(axis=0)))
        self._initial = shift @ self._initial
        self.dragged()


def _serves(algorithm: str, warp: str) -> bool:
    return (algorithm, warp) != ("inverse_additive", "homography")


def _label(text: str) -> Labels:
    return Labels((0, 0), palette.WHITE, texts=[text], anchor="lt", offset=(8, 6), halo=True)


def _matrix(name: str, value: ArrayLike) -> np.ndarray:
    matrix = checks.real_array(name, value).astype(float)
    if matrix.shape == (2, 3):
        matrix = np.vstack([matrix, (0, 0, 1)])
    if matrix.shape != (3, 3) or matrix[2, 2] == 0 or np.linalg.det(matrix) == 0:
        raise ValueError(f"{name} has shape {matrix.shape}: give an invertible 3×3 or 2×3 matrix")
    return matrix
