"""The user's own points, measured through a recording."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.flow import arguments, sparse
from typecv_tk.flow.chain import Chain
from typecv_tk.flow.pursuit import Pursuit
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.flow.stream import PyramidStream
from typecv_tk.io import tables
from typecv_tk.io.files import PathLike
from typecv_tk.io.recordings import Frames, open_recording
from typecv_tk.kernels.flow.scanning import MAX_REACH
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import on_device

_MAX_WINDOW_CELLS = 2**27  # of all the points together: 2 GB
_STATUS_WORDS = np.array([status.name.lower() for status in TrackStatus])
_COLUMNS = "frame", "time", "name", "x", "y", "dx", "dy", "ok", "status"


@result
class PointTracks:
    """N points in each of T frames."""

    points: np.ndarray  # (T, N, 2); NaN where a point is not `ok`
    status: np.ndarray  # (T, N), of `TrackStatus`
    times: np.ndarray  # (T,), in seconds; frame numbers if nothing gave a rate
    names: tuple[str, ...]

    @property
    def ok(self) -> np.ndarray:
        return self.status == TrackStatus.OK

    @property
    def displacement(self) -> np.ndarray:
        """(T, N, 2), from the first frame."""
        return self.points - self.points[0]

    def table(self) -> dict[str, np.ndarray]:
        """Columns with a row for each point in each frame, as `pandas.DataFrame` takes them."""
        frames, rows = np.indices(self.status.shape).reshape(2, -1)
        places = np.dstack([self.points, self.displacement]).reshape(-1, 4).T
        names, status = np.array(self.names, object)[rows], self.status.ravel()
        values = frames, self.times[frames], names, *places, self.ok.ravel(), _STATUS_WORDS[status]
        return dict(zip(_COLUMNS, values, strict=True))

    def to_csv(self, path: PathLike) -> Path:
        """Write the `table`. What was not measured is left empty."""
        return tables.write_table(path, _COLUMNS, self._rows(), "".join(self.names).isascii())

    def _rows(self) -> Iterator[tuple[object, ...]]:
        names = [tables.as_text(name) for name in self.names]
        for frame, (time, points) in enumerate(zip(self.times.tolist(), self.points, strict=True)):
            places = np.hstack([points, points - self.points[0]]).tolist()
            for name, place, status in zip(names, places, self.status[frame].tolist(), strict=True):
                ok = status == TrackStatus.OK
                cells = [f"{value:z.4f}" if ok else "" for value in place]
                yield frame, f"{time:.12g}", name, *cells, int(ok), _STATUS_WORDS[status]


def track_points(
    frames: Frames,
    points: ArrayLike,
    *,
    names: Iterable[object] | None = None,
    fps: float | None = None,
    window: int = 21,
    levels: int = 4,
    max_residual: float = sparse.MAX_RESIDUAL,
    search_px: int = 32,
    anchored: bool = True,
    progress: Progress = True,
) -> PointTracks:
    """Follow the `points` (N, 2) of the first frame through a video, a TIFF stack or arrays.

    In each frame a point is fitted to its first appearance, under an affine warp and a change of
    exposure, so that errors do not add up. One that is hidden is looked for until it is back.

    names: one for each point; by default their numbers.
    fps: the frame rate, in place of the file's times.
    window, levels: as in `track`.
    max_residual: the most that a point may differ from its first appearance, over its contrast.
    search_px: how far from where it is expected a lost point is looked for.
    anchored: False only tracks each frame from the one before, which is quicker, but drifts and
        never finds a lost point again.
    """
    starts = checks.points("points", points)
    labels = _names(names, len(starts))
    window, levels = arguments.odd_window(window, 5), arguments.level_count(levels)
    if len(starts) * window**2 > _MAX_WINDOW_CELLS:
        most = _MAX_WINDOW_CELLS // window**2
        raise ValueError(f"points has {len(starts)} rows: with {window=}, give {most} at a time")
    limit = checks.number("max_residual", max_residual, 0, 1.4)
    reach = checks.integer("search_px", search_px, 0, MAX_REACH)
    recording = open_recording("frames", frames, fps, grey=True)
    begin = partial(Pursuit, search_px=reach) if checks.flag("anchored", anchored) else Chain
    stream = PyramidStream(window, levels, for_following=not anchored)
    pursuit: Pursuit | Chain | None = None
    times: list[float] = []
    reports: list[tuple[np.ndarray, np.ndarray]] = []

    @on_device
    def measure(frame: np.ndarray) -> None:
        """A frame is reported once the next is taken in, so that a GPU need not wait for that."""
        nonlocal pursuit
        current, grey = stream.take(f"frames[{len(times)}]", frame)
        if pursuit is not None:
            reports.append(pursuit.report())
            pursuit.advance(current)
        elif len(starts):
            _check_inside(starts, labels, current[0].size)
            pursuit = begin(current, grey, starts.astype(np.float32), window, limit)

    with Reporter(progress) as reporter, reporter.stage("tracking", recording.length) as advance:
        for time, frame in recording.frames:
            measure(frame)
            times.append(time)
            advance(1)
        if pursuit is not None:
            reports.append(on_device(pursuit.report)())
    if not times:
        raise ValueError("frames is empty: give at least one")
    nothing = [(np.zeros((0, 2), np.float32), np.zeros(0, np.uint8))] * len(times)
    places, status = map(np.array, zip(*reports or nothing, strict=True))
    return PointTracks(places, status, np.array(times), labels)


def _names(names: Iterable[object] | None, count: int) -> tuple[str, ...]:
    if names is None:
        return tuple(map(str, range(count)))
    is_list = isinstance(names, Iterable) and not isinstance(names, str)
    labels = tuple(map(str, names)) if is_list else None
    if labels is None or not len(labels) == len(set(labels)) == count:
        raise ValueError(f"names does not fit the {count} points: give each a name of its own")
    return labels


def _check_inside(points: np.ndarray, names: tuple[str, ...], size: tuple[int, int]) -> None:
    for row in np.flatnonzero(~sparse.is_inside(points, size))[:1]:
        x, y = points[row]
        raise ValueError(
            f"points has {names[row]!r} at ({x:g}, {y:g}), outside the {size[0]}×{size[1]} frame:"
            " give x (the column) and y (the row) in pixels of the upright frame"
        )
