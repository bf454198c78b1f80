"""How well each retrieval method finds the pairs that truly match."""

import itertools
from collections.abc import Callable, Sequence

import ipywidgets
import numpy as np

from typecv_tk import gates
from typecv_tk.features.retrieval import METHODS
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.pairs import Keyframe, Pair
from typecv_tk.widgets import keyframe_pictures, palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.keyframe_pictures import caption, verdict
from typecv_tk.widgets.marks import Dots, Labels, Lines, rectangle
from typecv_tk.widgets.parts import Row, Tag, Tags, Toolbar
from typecv_tk.widgets.view import View

_MAX_QUERIES = 48
_MAX_K = 30
_METHOD_COLORS = dict(zip(METHODS, (palette.BLUE, palette.PURPLE, palette.PINK), strict=True))


class _Sheet(Canvas):
    """Keyframes in a grid, each with a coloured rim, a label and a tip."""

    def __init__(self, title: str, columns: int, on_choice: Callable[[int], None]):
        super().__init__(title)
        self.columns, self._on_choice = columns, on_choice
        self._ids: list[int] = []
        self.on_press(self._pressed)
        self.cursor = "pointer"

    def fill(
        self, tiles: Sequence[tuple[Keyframe, str, str, str]], rows: int, size: tuple[int, int]
    ) -> None:
        """Each tile is a keyframe, its colour, its label and its tip."""
        keyframes, colors, labels, tips = zip(*tiles, strict=True) if tiles else [()] * 4
        self._ids = [keyframe.id for keyframe in keyframes]
        corners = np.array(list(np.ndindex(rows, self.columns)))[:, ::-1]
        used, unused, inset = corners[: len(tiles)], corners[len(tiles) :], 4 / np.array(size)
        rims = rectangle(used + inset, used + 1 - inset)
        rgb = np.array([palette.rgb(color) for color in colors])
        self.show(
            keyframe_pictures.tiled([k.thumbnail for k in keyframes], size, (rows, self.columns))
        )
        self.frame((0, 0), (self.columns, rows))
        spots = used[:, None] + [(x, y) for x in (0.2, 0.4, 0.6, 0.8) for y in (0.25, 0.5, 0.75)]
        self.draw(
            Lines(rectangle(unused - 0.01, unused + 1.01), palette.PAPER, filled=True),
            Lines(rectangle(corners, corners + 1), palette.PAPER, width=5),
            Lines(rims, rgb, width=2.5),
            Labels(used, palette.WHITE, texts=labels, anchor="lt", offset=(8, 6), halo=True),
            Dots(spots.reshape(-1, 2), opacity=0, tips=np.repeat(tips, spots.shape[1]).tolist()),
        )

    def mark(self, chosen: int | None) -> None:
        corners = np.array(
            [divmod(i, self.columns)[::-1] for i, k in enumerate(self._ids) if k == chosen]
        )
        centres = corners.reshape(-1, 2) + 1
        self.overlay(
            Labels(
                centres, palette.SELECTED, texts=["shown"], anchor="rb", offset=(-8, -6), halo=True
            )
        )

    def _pressed(self, at: tuple[float, float]) -> None:
        tile = int(at[1]) * self.columns + min(int(at[0]), self.columns - 1)
        if tile < len(self._ids):
            self._on_choice(self._ids[tile])


class RecallExplorer(View):
    """Recall against k, each query's neighbours and misses, and the matches of any of them.

    The settings are `method`, `k` and `query`, a keyframe's id. `recall` is the gate's result: give
    one, or it is measured on 48 queries at most. `retrieved` and `missed` are the query's pairs,
    and `pair` is the one whose matches are on show.
    """

    def __init__(self, result: Reconstruction, *, recall: gates.Recall | None = None):
        checked(result)
        if recall is None:
            recall = gates.recall(result, max_queries=_MAX_QUERIES)
        elif not isinstance(recall, gates.Recall):
            raise ValueError(
                f"recall is a {type(recall).__name__}: give what tk.gates.recall returns"
            )
        super().__init__()
        self.recall = recall
        self.retrieved: list[Pair] = []
        self.missed: list[Pair] = []
        self.pair: Pair | None = None
        self._queries = list(recall.rankings[recall.method])
        if not self._queries:
            self.arrange(Tags(Tag("all keyframes are neighbours in time: nothing to retrieve")))
            return
        self._hits = {
            method: [
                np.array([recall.pair(q, other).accepted for other in ranking])
                for q, ranking in rankings.items()
            ]
            for method, rankings in recall.rankings.items()
        }
        self._max_k = min(max(_MAX_K, recall.k), max(map(len, self._hits[recall.method])))
        k = min(recall.k, self._max_k)
        # Start where there is something to see: at the query with the most false neighbours.
        mistakes = [min((~row[:k]).sum(), row[k:].sum()) for row in self._hits[recall.method]]
        query = self._queries[np.argmax(mistakes)]
        toolbar = Toolbar(
            self.control("method", ipywidgets.ToggleButtons(options=METHODS, value=recall.method)),
            self.control("k", ipywidgets.IntSlider(k, min=1, max=self._max_k, description="k")),
            self.control(
                "query",
                ipywidgets.SelectionSlider(options=self._queries, value=query, description="Query"),
            ),
        )
        self._curves, self._bars = Chart("Recall", aspect=2.3), Chart("True pairs", aspect=2.3)
        self._curves.on_press(lambda at: self.set(k=int(np.clip(round(at[0]), 1, self._max_k))))
        self._bars.on_press(self._choose_query)
        self._query, self._matches, self._figures = Canvas("Query"), Canvas("Matches"), Tags()
        self._query.add_class("tk-named")
        self._matches.layout.max_width = keyframe_pictures.MATCHES_WIDTH
        self._retrieved = _Sheet("Retrieved", 5, self.choose)
        self._missed = _Sheet("Missed", 3, self.choose)
        self.arrange(
            keyframe_pictures.style(),
            toolbar,
            self._figures,
            Row(self._curves, self._bars, self._query),
            Row(self._retrieved, self._missed, weights=(5, 3)),
            self._matches,
        )
        self.refresh()

    def choose(self, neighbour: int) -> None:
        """Show the matches between the query and the keyframe with this id."""
        query = self.settings["query"]
        if neighbour not in self.recall.rankings[self.recall.method][query]:
            raise ValueError(f"neighbour={neighbour!r}: give the id of one that the query ranks")
        self.pair = self.recall.pair(query, neighbour)
        keyframe_pictures.show_matches(self._matches, self.pair, self.recall.keyframes[query])
        self._retrieved.mark(neighbour)
        self._missed.mark(neighbour)

    def refresh(self) -> None:
        if not self._queries:
            return
        method, k, query = (self.settings[name] for name in ("method", "k", "query"))
        self._draw_curves(method, k)
        self._draw_bars(method, k, query)
        self._draw_neighbours(self.recall.rankings[method][query].tolist(), k, query)

    def _draw_curves(self, method: str, k: int) -> None:
        recall, ks = self.recall, np.arange(self._max_k + 1)
        figures = recall.at(k)
        self._curves.note = "share of the true pairs found"
        self._curves.axes(Axis("k", 0, self._max_k, whole=True), Axis("", 0, 1, format=".0%"))
        self._curves.draw(
            Lines([(k, 0), (k, 1)], palette.MUTED, width=1),
            Lines(np.c_[ks, recall.ideal[ks]], palette.MUTED, dashed=True, clipped=False),
            *(
                Lines(
                    np.c_[ks, curve[ks]],
                    _METHOD_COLORS[name],
                    width=3 if name == method else 1.25,
                    clipped=False,
                )
                for name, curve in recall.curves.items()
            ),
            Dots((k, figures[method]), _METHOD_COLORS[method], radius=4.5, clipped=False),
        )
        gate = f"gate {'passed' if recall else 'failed'}: {recall.method} at k = {recall.k}"
        self._figures.show(
            *(Tag(f"{name} {figures[name]:.0%}", _METHOD_COLORS[name]) for name in METHODS),
            Tag(f"ideal {figures['ideal']:.0%}", palette.GREY, "if every true pair ranked first"),
            Tag(gate, palette.GOOD if recall else palette.BAD, repr(recall)),
            Tag(f"{len(self._queries)} queries", None, f"of {len(recall.keyframes)} keyframes"),
        )

    def _draw_bars(self, method: str, k: int, query: int) -> None:
        true, found = np.array([(row.sum(), row[:k].sum()) for row in self._hits[method]]).T
        ids, top = np.array(self._queries), 1.1 * max(true.max(), 1)
        half = 0.42 * np.diff(ids).min(initial=len(self.recall.keyframes)) if len(ids) > 1 else 0.42

        def bars(low: np.ndarray, high: np.ndarray) -> np.ndarray:
            return rectangle(np.c_[ids - half, low], np.c_[ids + half, high])

        across = Axis("query", ids[0] - 1.5 * half, ids[-1] + 1.5 * half, whole=True)
        self._bars.note = "found and missed, by query"
        self._bars.axes(across, Axis("", 0, top, whole=True))
        self._bars.draw(
            Lines(bars(0 * found, found), palette.GOOD, filled=True),
            Lines(bars(found, true), palette.WARNING, filled=True),
            Lines(rectangle((query - half, 0), (query + half, top)), palette.INK, width=1.25),
        )

    def _draw_neighbours(self, ranking: list[int], k: int, query: int) -> None:
        keyframes = self.recall.keyframes
        pairs = {other: self.recall.pair(query, other) for other in ranking}
        missed = [other for other in ranking[k:] if pairs[other].accepted]
        self.retrieved, self.missed = ([pairs[o] for o in ids] for ids in (ranking[:k], missed))

        def tile(other: int, color_if_true: str) -> tuple[Keyframe, str, str, str]:
            pair, rank = pairs[other], ranking.index(other) + 1
            tip = f"{caption(keyframes[other])}\n{verdict(pair)}"
            if not pair.accepted:
                return keyframes[other], palette.BAD, f"{rank} ✗", tip
            return keyframes[other], color_if_true, f"{rank} ✓ {pair.inliers}", tip

        size, rows = keyframe_pictures.tile_size(keyframes[query], 192, 4 / 3), max(2, -(-k // 5))
        true = sum(pair.accepted for pair in self.retrieved)
        self._retrieved.fill([tile(other, palette.GOOD) for other in ranking[:k]], rows, size)
        self._retrieved.note = f"{true} true, {len(self.retrieved) - true} false; rank and inliers"
        # The tiles shrink until all the misses fit.
        columns = next(n for n in itertools.count(3) if n * (rows * n // 3) >= len(missed))
        self._missed.columns = columns
        tiles = [tile(other, palette.WARNING) for other in missed]
        self._missed.fill(tiles, rows * columns // 3, size)
        self._missed.note = f"{len(missed)} true beyond rank {k}"
        self._query.note = caption(keyframes[query])
        size = keyframe_pictures.tile_size(keyframes[query], 384, 2.3)
        self._query.show(keyframe_pictures.tiled([keyframes[query].thumbnail], size, (1, 1)))
        self.choose(ranking[0])

    def _choose_query(self, at: tuple[float, float]) -> None:
        self.set(query=min(self._queries, key=lambda query: abs(query - at[0])))
