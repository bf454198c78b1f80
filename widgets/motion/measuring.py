"""The part of `TrackViewer` that measures clicked points, plots them and saves their table."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow.points import PointTracks, track_points
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.recordings import open_recording
from typecv_tk.widgets import palette
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Dots, Labels, Lines, Mark
from typecv_tk.widgets.parts import Column, Row, Tag, Tags, Toolbar

_GRIP_SHARE = 0.02  # of the picture's longer side: a click so near a point moves it


class Measuring(Column):
    """Points are measured in the source's own pixels, whatever the size of the picture shown.

    source: a path, or a list of frames. `greys` are its first frames, as they are shown.
    """

    def __init__(
        self,
        source: Any,
        greys: list[np.ndarray],
        times: np.ndarray,
        size: tuple[int, int],
        fps: float | None,
        changed: Callable[[], None],
    ):
        self._source, self._greys, self._times, self._fps = source, greys, times, fps
        self._scale = np.divide(size, greys[0].shape[::-1])
        self._changed, self._window = changed, 21
        self._written: set[Path] = set()
        self.points = np.zeros((0, 2))
        self.measured: PointTracks | None = None
        self.charts = Chart("Displacement in x", aspect=2.6), Chart("Displacement in y", aspect=2.6)
        self.legend, self.message = Tags(), Tags()
        self.path = ipywidgets.Text("tracks.csv", description="Table")
        save, undo = (ipywidgets.Button(description=text) for text in ("Save", "Remove last"))
        save.on_click(lambda _: self._save_as_typed())
        undo.on_click(lambda _: self.measure(self.points[:-1]))
        super().__init__(
            Row(*self.charts), self.legend, Toolbar(undo, self.path, save), self.message
        )
        self.layout.display = "none"

    def measure(self, points: ArrayLike) -> None:
        starts = checks.points("points", points)
        recording = open_recording("video", self._source, self._fps, grey=True)
        shown = (frame for _, frame in itertools.islice(recording.frames, len(self._greys)))
        self.measured = self._tracked(shown, starts, False) if len(starts) else None
        self.points, self.layout.display = starts, None if len(starts) else "none"
        self.message.show()
        self._changed()

    def set_window(self, window: int) -> None:
        """In the pixels that are shown."""
        if window != self._window:
            self._window = window
            if len(self.points):
                self.measure(self.points)

    def click(self, at: tuple[float, float], frame: int) -> None:
        """Add the point that is seen there, or move the one that is near."""
        seen = np.clip([at], 0, np.flip(self._greys[0].shape) - 1)
        back = track_points(
            self._greys[frame::-1], seen, window=max(self._window, 5), progress=False
        )
        if not back.ok[-1, 0]:
            reason = "has too little texture" if not back.ok[0, 0] else "is not in the first frame"
            self.layout.display = None
            self.message.show(Tag(f"that point {reason}", palette.WARNING))
            return
        start, points = (back.points[-1] + 0.5) * self._scale - 0.5, self.points.copy()
        distances = np.hypot(*((points - start) / self._scale).T)
        if distances.min(initial=np.inf) <= _GRIP_SHARE * max(self._greys[0].shape):
            points[distances.argmin()] = start
            self.measure(points)
        else:
            self.measure(np.vstack([points, start]))

    def save(self, path: PathLike) -> Path:
        """Measure through the whole recording, and write the table."""

        def show(_stage: str, done: int, _total: int) -> None:
            if done % 25 == 0:
                self.message.show(Tag(f"measuring frame {done}…"))

        file = self._tracked(self._source, self.points, show, self._fps).to_csv(path)
        self._written.add(file.absolute())
        self.message.show(Tag(f"saved {file}", palette.GOOD))
        return file

    def draw(self, frame: int) -> list[Mark]:
        """Plot with this frame marked, and return the marks for its picture."""
        if self.measured is None:
            self.legend.show()
            return []
        names, times, moves = self.measured.names, self._times, self.measured.displacement
        colors = [palette.series(i) for i in range(len(names))]
        is_timed = not np.array_equal(times, np.arange(len(times)))
        end = times[-1] if len(times) > 1 else times[0] + 1
        x = Axis("time, s" if is_timed else "frame", times[0], end, whole=not is_timed)
        for chart, values in zip(self.charts, moves.T, strict=True):
            known = np.nan_to_num(values)
            margin = max(0.08 * np.ptp(known), 0.1)
            y = Axis("px", known.min() - margin, known.max() + margin)
            chart.axes(x, y)
            chart.draw(
                *(
                    Lines(run, color, width=2)
                    for own, color in zip(values, colors, strict=True)
                    for run in _runs(np.column_stack([times, own]))
                ),
                Lines([(times[frame], y.start), (times[frame], y.end)], width=1, clipped=False),
            )
        texts = (
            f"({dx:z.2f}, {dy:z.2f}) px" if dx == dx else "not found" for dx, dy in moves[frame]
        )
        self.legend.show(
            *(Tag(f"{n}: {t}", c) for n, t, c in zip(names, texts, colors, strict=True))
        )
        places, marks = (self.measured.points[frame] + 0.5) / self._scale - 0.5, list[Mark]()
        for row in np.flatnonzero(self.measured.ok[frame]):
            marks.append(Dots(places[row], colors[row], radius=5, halo=True))
            label: dict[str, Any] = {"texts": [names[row]], "anchor": "lb", "offset": (7, -7)}
            marks.append(Labels(places[row], palette.WHITE, halo=True, **label))
        return marks

    def _tracked(
        self, frames: Any, points: np.ndarray, progress: Any, fps: float | None = None
    ) -> PointTracks:
        window = int(np.clip(self._window * self._scale.min(), 5, 255)) | 1
        found = track_points(frames, points, window=window, fps=fps, progress=progress)
        return found if frames is self._source else replace(found, times=self._times)

    def _save_as_typed(self) -> None:
        try:
            file = as_path("Table", self.path.value)
            if file.exists() and file.absolute() not in self._written:
                raise FileExistsError(f"{file} exists already: give another name")
            self.save(file)
        except (ValueError, OSError) as error:
            self.message.show(Tag(str(error), palette.BAD))


def _runs(path: np.ndarray) -> list[np.ndarray]:
    """The stretches of a path between its gaps."""
    parts = np.split(path, np.flatnonzero(np.diff(np.isnan(path[:, 1]))) + 1)
    return [part for part in parts if not np.isnan(part[0, 1])]
