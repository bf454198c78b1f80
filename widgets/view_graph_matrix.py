"""Which inputs are linked, by which keyframes, and by which matches."""

from collections import defaultdict

import numpy as np

from typecv_tk import checks
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.pairs import Keyframe, Pair
from typecv_tk.widgets import keyframe_pictures, palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.keyframe_pictures import caption, verdict
from typecv_tk.widgets.marks import Dots, Labels, Lines, rectangle
from typecv_tk.widgets.parts import Row, Tag, Tags
from typecv_tk.widgets.view import View

_ASPECT = 1.7
_MAX_NUMBERED = 8  # inputs, beyond which a cell has no room for its figure
_MAX_LABEL = 18


class ViewGraphMatrix(View):
    """Click two inputs' cell for their keyframe pairs, and one of those for its matches.

    `inliers[i, j]` sums the accepted pairs between `result.sources[i]` and `result.sources[j]`.
    `sources` are the two that are open, and `pair` is the one whose matches are on show.
    """

    def __init__(self, result: Reconstruction):
        self.result = checked(result)
        super().__init__()
        count = len(result.sources)
        self.inliers = np.zeros((count, count), int)
        self.pair: Pair | None = None
        # Each pair with its keyframes in the order of the cell's row and column.
        self._cells: dict[tuple[int, int], list[tuple[Pair, Keyframe, Keyframe]]] = defaultdict(
            list
        )
        for pair in result.graph:
            for a, b in ((pair.first, pair.second), (pair.second, pair.first)):
                self._cells[a.source, b.source].append((pair, a, b))
                if pair.accepted and (a.source != b.source or a is pair.first):
                    self.inliers[a.source, b.source] += pair.inliers
        self._places = {k.id: n for s in result.sources for n, k in enumerate(s.keyframes)}
        self._inputs = Canvas("Inputs", note="inliers between them", aspect=_ASPECT)
        self._keyframes, self._matches = Chart("Keyframes", aspect=_ASPECT), Canvas("Matches")
        self._matches.layout.max_width = keyframe_pictures.MATCHES_WIDTH
        self._inputs.on_press(self._press_inputs)
        self._keyframes.on_press(self._press_keyframes)
        legend = Tags(
            Tag("accepted: the stronger, the more inliers", palette.BLUE),
            Tag("tried and rejected", palette.BAD),
            Tag("within one input", palette.GREY),
        )
        self.arrange(Row(self._inputs, self._keyframes), legend, self._matches)
        self._across = self.inliers * (1 - np.eye(count, dtype=int))
        self._draw_inputs()
        strongest = (self._across if self._across.any() else self.inliers).argmax()
        self.choose(*divmod(int(strongest), count))

    def choose(self, row: int, column: int) -> None:
        """Show the pairs between two sources, and the matches of the strongest."""
        sources = self.result.sources
        for name, index in (("row", row), ("column", column)):
            checks.integer(name, index, 0, len(sources) - 1)
        self.sources, tried = (row, column), self._cells[row, column]
        self._inputs.overlay(Lines(_squares((column, row), 0.47), palette.INK, width=2))
        pairs = [pair for pair, _, _ in tried]
        self._spots = np.array([(self._places[b.id], self._places[a.id]) for _, a, b in tried])
        spots, accepted = self._spots.reshape(-1, 2), np.array([p.accepted for p in pairs], bool)
        inliers = np.array([pair.inliers for pair in pairs])
        tips = [f"{caption(a)}\n{caption(b)}\n{verdict(pair)}" for pair, a, b in tried]
        width, height = (max(len(sources[s].keyframes), 1) for s in (column, row))
        copies = 2 if row == column else 1
        with self._keyframes.hold_sync():
            self._keyframes.note = (
                f"{accepted.sum() // copies} of {len(pairs) // copies} pairs accepted"
            )
            self._keyframes.axes(
                Axis(sources[column].label, -0.5, width - 0.5, whole=True),
                Axis(sources[row].label, height - 0.5, -0.5, whole=True),
                grid=False,
            )
            self._keyframes.draw(
                Lines(
                    rectangle((-0.5, -0.5), (width, height)), palette.GREY, filled=True, opacity=0.1
                ),
                *_shaded(spots[accepted], inliers[accepted]),
                Dots(spots[~accepted], palette.BAD, radius=2),
                Dots(spots, opacity=0, tips=tips),
            )
        self._open_pair(
            max(range(len(pairs)), key=lambda i: (accepted[i], inliers[i]), default=None)
        )

    def _open_pair(self, index: int | None) -> None:
        self._matches.layout.display = "none" if index is None else None
        if index is None:
            self.pair = None
            self._keyframes.overlay()
            return
        self.pair, left, _ = self._cells[self.sources][index]
        self._keyframes.overlay(Lines(_squares(self._spots[index], 0.47), palette.INK, width=2))
        keyframe_pictures.show_matches(self._matches, self.pair, left)

    def _draw_inputs(self) -> None:
        sources, count = self.result.sources, len(self.result.sources)
        cells = np.array(list(np.ndindex(count, count)))[:, ::-1]
        across, numbers = self._across.ravel(), np.arange(count)
        linked = across > 0
        rejected = np.array([bool(self._cells[r, c]) and r != c for c, r in cells]) & ~linked
        names = [f"{_shortened(source.label)}  {n}" for n, source in enumerate(sources)]
        tips = [
            f"{sources[r].label} ({sources[r].tag})\n{sources[c].label} ({sources[c].tag})"
            f"\n{self.inliers[r, c]:,} inliers"
            for c, r in cells
        ]
        numbered = (self.inliers.ravel() > 0) & (count <= _MAX_NUMBERED)
        figures = [
            f"{value:,}" if value < 10_000 else f"{value / 1000:.0f}k"
            for value in self.inliers.ravel()[numbered]
        ]
        self._inputs.frame((-0.5 - 0.48 * count, -0.5 - 0.06 * count), (count - 0.5, count - 0.5))
        self._inputs.draw(
            Lines(_squares(cells), palette.GREY, filled=True, opacity=0.1),
            Lines(_squares(np.c_[numbers, numbers]), palette.GREY, filled=True, opacity=0.25),
            *_shaded(cells[linked], across[linked]),
            Dots(cells[rejected], palette.BAD, radius=2),
            Labels(cells[numbered], texts=figures),
            Labels(np.c_[0 * numbers - 0.5, numbers], texts=names, anchor="rm", offset=(-6, 0)),
            Labels(
                np.c_[numbers, 0 * numbers - 0.5],
                texts=list(map(str, numbers)),
                anchor="mb",
                offset=(0, -2),
            ),
            Dots(cells, opacity=0, tips=tips),
        )

    def _press_inputs(self, at: tuple[float, float]) -> None:
        column, row = np.clip(np.round(at), 0, len(self.inliers) - 1).astype(int).tolist()
        self.choose(row, column)

    def _press_keyframes(self, at: tuple[float, float]) -> None:
        if len(self._spots):
            self._open_pair(int(np.linalg.norm(self._spots - at, axis=1).argmin()))


def _squares(centres: np.ndarray | tuple[int, int], half: float = 0.46) -> np.ndarray:
    return rectangle(np.subtract(centres, half), np.add(centres, half))


def _shaded(centres: np.ndarray, inliers: np.ndarray) -> list[Lines]:
    """Blue squares in six strengths, by the square root of their inliers."""
    steps = np.ceil(6 * np.sqrt(inliers / inliers.max(initial=1)))
    return [
        Lines(
            _squares(centres[steps == step]), palette.BLUE, filled=True, opacity=0.1 + 0.13 * step
        )
        for step in range(1, 7)
    ]


def _shortened(label: str) -> str:
    half = _MAX_LABEL // 2
    return label if len(label) <= _MAX_LABEL else f"{label[: half - 1]}…{label[-half:]}"
