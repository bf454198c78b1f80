"""`TrackViewer`: KLT tracks through a video, with why each one ended."""

import itertools
import os
from collections.abc import Iterable, Sized
from pathlib import Path
from typing import Any

import ipywidgets
import numpy as np
from numpy.typing import ArrayLike

from typecv_tk import checks, images
from typecv_tk.flow import arguments
from typecv_tk.flow.klt import KLTTracker, TrackedFrame
from typecv_tk.flow.points import PointTracks
from typecv_tk.flow.sparse import TrackStatus
from typecv_tk.io.files import PathLike
from typecv_tk.io.recordings import is_path, open_recording
from typecv_tk.progress import Advance, silent
from typecv_tk.widgets import palette
from typecv_tk.widgets.canvas import Canvas
from typecv_tk.widgets.chart import Axis, Chart
from typecv_tk.widgets.marks import Dots, Lines, Mark
from typecv_tk.widgets.motion import controls, pictures
from typecv_tk.widgets.motion.measuring import Measuring
from typecv_tk.widgets.motion.tuning import MotionView
from typecv_tk.widgets.motion.zooming import ZoomCanvas, limit_height
from typecv_tk.widgets.parts import Column, Row, Tag, Tags, Toolbar

_DISPLAY_ONLY = ("frame", "trail", "zoom")
_PREVIEW_FRAMES = 3
_PATCH_RADIUS = 15


class TrackViewer(MotionView):
    """Play a video with its tracks' trails. Click points to measure how they move.

    video: a path, or frames. The first `max_frames` are taken, shrunk to `longest_side`.
    points: (N, 2) to start with, in the first frame at full size. `fps` is as in `track_points`.
    settings: keywords of `KLTTracker`, and `frame` and `trail`.
    `result` holds a `TrackedFrame` for each frame, in shrunk pixels; `selected` is the id
    of the track nearest the last click.
    """

    def __init__(
        self,
        video: str | os.PathLike[str] | Iterable[ArrayLike],
        *,
        points: ArrayLike = (),
        fps: float | None = None,
        max_frames: int = 120,
        longest_side: int = 640,
        **settings: Any,
    ):
        is_file, count = is_path(video), checks.integer("max_frames", max_frames, 1)
        source: Any = video
        if not is_file and not isinstance(video, Sized):  # it can be read only once
            source = [np.array(frame) for frame in itertools.islice(source, count)]
        timed = itertools.islice(open_recording("video", source, fps).frames, count)
        times, size = self._load(timed, checks.integer("longest_side", longest_side, 32))
        self.result: list[TrackedFrame] = []
        self.selected: int | None = None
        self._tracked: dict[str, Any] = {}  # the options that `result` belongs to
        super().__init__(self._greys[0].shape)

        self.image = ZoomCanvas("Tracks", note=Path(source).name if is_file else "click to measure")
        self.first, self.now = Canvas("First seen", aspect=1), Canvas("Now", aspect=1)
        self.counts, self.status = Chart("Alive", aspect=1.7), Tags()
        self.measuring = Measuring(source, self._greys, times, size, fps, self._redraw_marks)
        self.image.on_press(self._pressed)
        self.counts.on_press(lambda at: self.set(frame=min(round(at[0]), len(self._frames) - 1)))
        self._player = controls.Player("Frame", 100)
        self._player.reset(len(self._frames) - 1)

        most = max(1000, checks.integer("max_count", settings.get("max_count", 1), 1))
        spacing = ipywidgets.FloatSlider(7, min=0, max=40, step=1, readout_format=".0f")
        spacing.description = "Spacing"
        self.arrange(
            Toolbar(
                self.control("max_count", ipywidgets.IntSlider(250, 1, most, description="Tracks")),
                self.control("min_distance_px", spacing),
                self.control("window", controls.window_slider(self._greys[0].shape)),
            ),
            Toolbar(
                self._player,
                self.control("frame", self._player.slider),
                self.control("trail", ipywidgets.IntSlider(12, 0, 60, description="Trail")),
                self._zoom_control(self.image),
            ),
            self.code_line,
            self._panels(),
            self.status,
            self.measuring,
        )
        adjustable, self._fixed = controls.split(settings, self.controls)
        if self._fixed.get("mask") is not None:
            mask = np.asarray(arguments.mask_of(self._fixed["mask"]), np.float32)
            self._fixed["mask"] = pictures.shrunk(mask, longest_side) > 0.5
        self.set(**adjustable)
        self.measure(points)

    @property
    def measured(self) -> PointTracks | None:
        """The clicked points in the frames that are shown, in full-size pixels."""
        return self.measuring.measured

    def measure(self, points: ArrayLike) -> None:
        """Take these points (N, 2) of the first frame in place of the clicked ones."""
        self.measuring.measure(points)

    def save(self, path: PathLike) -> Path:
        """Write the table of the points through the whole recording, as `to_csv` does."""
        return self.measuring.save(path)

    @property
    def frames(self) -> list[np.ndarray]:
        """The grey, shrunk frames that are tracked."""
        return list(self._greys)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those of `KLTTracker`, for `frames`."""
        return {k: v for k, v in self.settings.items() if k not in _DISPLAY_ONLY} | self._fixed

    def _call(self, keywords: str) -> str:
        return f"list(map(tk.KLTTracker({keywords}).update, frames))"

    def refresh(self) -> None:
        if self.keywords != self._tracked:
            with self._working("tracking", len(self._greys), len(self._greys)) as advance:
                self.result, self._tracked = self._track(self._greys, advance), self.keywords
            self.selected = None
            self.measuring.set_window(self.settings["window"])
        index = self.settings["frame"]
        self._draw_trails(self.result[: index + 1])
        self._redraw_marks()
        self._draw_counts(index)

    def preview(self) -> bool:
        """With new settings, track only the last few frames."""
        if self.keywords == self._tracked:
            return super().preview()
        self._draw_trails(self._track(self._greys[: self.settings["frame"] + 1][-_PREVIEW_FRAMES:]))
        self.image.overlay()
        self.counts.note = "tracking…"
        return True

    def _panels(self) -> ipywidgets.Widget:
        """The small ones go beside the video, or below a very wide one."""
        aspect = self._greys[0].shape[1] / self._greys[0].shape[0]
        if aspect > 2.2:
            self.counts.aspect = 4
            return Column(self.image, Row(self.counts, self.first, self.now, weights=(4, 1, 1)))
        beside = Column(self.counts, Row(self.first, self.now))
        limit_height(beside, 0.9)
        return Row(self.image, beside, weights=(min(1.15 * aspect, 2), 1))

    def _load(
        self, timed: Iterable[tuple[float, np.ndarray]], longest_side: int
    ) -> tuple[np.ndarray, tuple[int, int]]:
        """Keep the frames shrunk, and return their times and their full size."""
        self._frames, self._greys, times, tone = [], [], [], None
        for time, image in timed:
            times.append(time)
            tone = tone or pictures.Tone(image)
            self._frames.append(pictures.shrunk(tone(image), longest_side))
            grey = pictures.shrunk(images.grey("frame", image), longest_side)
            self._greys.append(grey.copy())
        if not self._frames:
            raise ValueError("video has no frames: give a path, or at least one frame")
        return np.array(times), (image.shape[1], image.shape[0])

    def _track(self, greys: list[np.ndarray], advance: Advance = silent) -> list[TrackedFrame]:
        tracker, tracked = KLTTracker(**self.keywords), []
        for grey in greys:
            tracked.append(tracker.update(grey))
            advance(1)
        return tracked

    def _draw_trails(self, tracked: list[TrackedFrame]) -> None:
        now, recent = tracked[-1], tracked[-1 - self.settings["trail"] :]
        trails = np.stack([_places(frame, now.ids) for frame in recent], axis=1)
        colors = palette.heat(0.4 + 0.6 * now.ages / max(len(tracked) - 1, 1))
        tips = [f"track {i}, {age} frames old" for i, age in zip(now.ids, now.ages, strict=True)]
        ended = [
            Dots(
                now.ended_points[now.ended_status == status],
                tag.color or palette.BAD,
                radius=5,
                hollow=True,
                halo=True,
                tips=[f"ended: {tag.text}"] * int((now.ended_status == status).sum()),
            )
            for status, tag in controls.STATUS_TAGS.items()
        ]
        self.image.show(self._frames[self.settings["frame"]])
        self.image.draw(
            Lines(trails, colors, opacity=0.85),
            Dots(now.points, colors, radius=2, halo=True, tips=tips),
            *ended,
        )

    def _redraw_marks(self) -> None:
        index = self.settings["frame"]
        self.image.overlay(*self._draw_selected(index), *self.measuring.draw(index))

    def _draw_selected(self, index: int) -> list[Mark]:
        """Show its two looks, and return its marks for the picture."""
        if self.selected is None and len(self.result[index].ids):
            self.selected = int(self.result[index].ids[0])
        path = np.vstack([_places(frame, [self.selected or 0]) for frame in self.result])
        (alive,) = np.nonzero(np.isfinite(path[:, 0]))
        if len(alive) == 0:
            return []
        nearest = int(np.clip(index, alive[0], alive[-1]))
        for canvas, at in ((self.first, alive[0]), (self.now, nearest)):
            grey = images.grey("frame", self._frames[at])
            values = 255 * pictures.patch(pictures.intensities(grey), path[at], _PATCH_RADIUS)
            canvas.show(values.astype(np.uint8), smooth=False)
            canvas.draw(Dots((_PATCH_RADIUS,) * 2, palette.PINK, radius=6, hollow=True))
            canvas.note = f"frame {at}"
        self.now.title = "Last seen" if index > alive[-1] else "Now"
        return [
            Lines(path[: index + 1], palette.PINK, width=2, halo=True),
            Dots(path[index], palette.PINK, radius=7, hollow=True, halo=True),
        ]

    def _draw_counts(self, index: int) -> None:
        frames = np.arange(len(self.result))
        alive = [len(frame.ids) for frame in self.result]
        original = [(frame.ages == i).sum() for i, frame in enumerate(self.result)]
        top = 1.1 * max(*alive, 1)
        x = Axis("frame", 0, max(frames[-1], 1), whole=True)
        self.counts.axes(x, Axis("tracks", 0, top, whole=True))
        self.counts.draw(
            Lines(np.column_stack([frames, alive]), palette.GOOD, width=2),
            Lines(np.column_stack([frames, original]), palette.YELLOW, width=2),
            Lines([(index, 0), (index, top)], width=1, clipped=False),
        )
        self.counts.note = f"frame {index}"
        reasons = np.concatenate([frame.ended_status for frame in self.result[: index + 1]])
        tags = [Tag(f"{alive[index]} alive", palette.GOOD)]
        tags.append(Tag(f"{original[index]} from the first frame", palette.YELLOW))
        tags.append(Tag(f"{len(reasons)} ended:"))
        for status, count in zip(*np.unique(reasons, return_counts=True), strict=True):
            tag = controls.STATUS_TAGS[TrackStatus(status)]
            tags.append(tag._replace(text=f"{count} {tag.text}"))
        self.status.show(*tags)

    def _pressed(self, at: tuple[float, float]) -> None:
        now = self.result[self.settings["frame"]]
        if len(now.ids):
            self.selected = int(now.ids[np.hypot(*(now.points - at).T).argmin()])
        with self.at_once():
            self.measuring.click(at, self.settings["frame"])
            self._redraw_marks()


def _places(frame: TrackedFrame, ids: ArrayLike) -> np.ndarray:
    """Where these tracks are in a frame; NaN for those that are not alive in it."""
    places = np.full((np.size(ids), 2), np.nan)
    _, wanted, rows = np.intersect1d(ids, frame.ids, assume_unique=True, return_indices=True)
    places[wanted] = frame.points[rows]
    return places
