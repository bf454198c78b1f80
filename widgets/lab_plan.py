"""What the lab has been asked for, and the least work that gets there from what it has made."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from typecv_tk.errors import InputError
from typecv_tk.io.files import as_path
from typecv_tk.progress import Progress
from typecv_tk.sfm.ingest.inputs import Input, Trim, hash_files
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.survey import read_survey
from typecv_tk.sfm.ingest.trims import checked_trim
from typecv_tk.sfm.options import Options, for_input
from typecv_tk.sfm.reconstruction import OnGrowth, Reconstruction, add_inputs, reconstruct_inputs
from typecv_tk.sfm.running import Run, first_stage_affected
from typecv_tk.sfm.stages import Stages
from typecv_tk.widgets.map_edits import Edited
from typecv_tk.widgets.parts import typed_number

FOCALS_MM = (5, 3000)
# Video spans the width of a 4:3 sensor, which is 34.6 mm on the scale of 35 mm film.
_VIDEO_WIDTH_MM, _FILM_DIAGONAL_MM = 34.6, math.hypot(36, 24)
_BY_INPUT = ("focal_ratio", "lens", "camera", "shutter")


@dataclass(frozen=True)
class Entry:
    """An input with the fields of its row, as typed. `size` is that of its first picture."""

    input: Input
    size: tuple[int, int] = (3, 2)
    focal_mm: str = ""
    lens: str = "auto"
    start_s: str = ""
    end_s: str = ""
    mask: str = ""

    @property
    def pixels(self) -> tuple[str, ...]:
        """Equal for entries that give the same keyframes, wherever their files lie."""
        return self.input.content_id, self.start_s, self.end_s, self.mask

    @property
    def long_side_mm(self) -> float:
        if self.input.kind == "video":
            return _VIDEO_WIDTH_MM
        return _FILM_DIAGONAL_MM * max(self.size) / math.hypot(*self.size)

    def focal_ratio(self) -> float | None:
        focal_mm = typed_number("the focal length", self.focal_mm.lower().removesuffix("mm"))
        if focal_mm is None:
            return None
        if not FOCALS_MM[0] <= focal_mm <= FOCALS_MM[1]:
            raise ValueError(
                f"a focal length of {focal_mm:g} mm is unlikely: give its 35 mm equivalent,"
                " such as 24 for a phone"
            )
        return focal_mm / self.long_side_mm

    def trim(self) -> Trim | None:
        return checked_trim(
            "trim", (typed_number("From", self.start_s), typed_number("To", self.end_s))
        )


@dataclass(frozen=True)
class Plan:
    entries: tuple[Entry, ...] = ()
    options: Options = Options()  # noqa: RUF009 (it is frozen)
    control_points: str = ""

    def value(self, setting: str) -> Any:
        return getattr(self if setting == "control_points" else self.options, setting)

    def changes_since(self, made: "Plan") -> list[str]:
        """Which of "inputs" and "settings" differ."""
        mine, theirs = ([entry.pixels for entry in plan.entries] for plan in (self, made))
        lenses = {entry.pixels: (entry.focal_mm, entry.lens) for entry in made.entries}
        same_lenses = all(
            lenses[e.pixels] == (e.focal_mm, e.lens) for e in self.entries if e.pixels in lenses
        )
        differs = {
            "inputs": mine != theirs,
            "settings": (self.options, self.control_points) != (made.options, made.control_points)
            or not same_lenses,
        }
        return [what for what in differs if differs[what]]

    def carry_out(
        self, made: "Plan", earlier: Edited | None, progress: Progress, on_growth: OnGrowth
    ) -> Edited:
        """By `rerun` and `add` where `earlier`, the result of `made`, is part of the way.

        The result has a source for each entry, in order. A size that was given by hand stays,
        unless GPS or control points were changed and now place the map.
        """
        result = self._result(made, earlier.result if earlier else None, progress, on_growth)
        is_same = all(self.value(name) == made.value(name) for name in ("gps", "control_points"))
        return earlier.carried_to(result, over_georeference=is_same) if earlier else Edited(result)

    def _result(
        self, made: "Plan", earlier: Reconstruction | None, progress: Progress, on_growth: OnGrowth
    ) -> Reconstruction:
        count, has_new_survey = len(made.entries), self.control_points != made.control_points
        old, new = replace(self, entries=self.entries[:count]), self.entries[count:]
        if (
            earlier is None
            or "inputs" in old.changes_since(made)
            or first_stage_affected(made.options, self.options) == 0
            or not self.changes_since(made)
            or (new and has_new_survey)
        ):
            return self._from_the_beginning(
                earlier._stages if earlier else None, progress, on_growth
            )
        if old.changes_since(made):
            settings = {field.name: getattr(self.options, field.name) for field in fields(Options)}
            if self.options.gps:  # given again, it would place every map anew
                del settings["gps"]
            settings |= self._by_input(old.entries, [source.id for source in earlier.sources])
            settings |= {"control_points": self.control_points or None} if has_new_survey else {}
            earlier = earlier.rerun(progress=progress, on_growth=on_growth, **settings)
        if not new:
            return earlier
        inputs = _inputs(new)
        settings = self._by_input(new, [item.content_id for item in inputs])
        return add_inputs(earlier, inputs, settings, False, progress, on_growth)

    def _from_the_beginning(
        self, earlier: Stages | None, progress: Progress, on_growth: OnGrowth
    ) -> Reconstruction:
        """Without what was dropped `earlier`."""

        def stages(run: Run) -> Stages:
            return run.all_stages(earlier)

        inputs = _inputs(self.entries)
        options = self.options.changed(self._by_input(self.entries, [i.id for i in inputs]), inputs)
        survey = read_survey(self.control_points or None, inputs)
        return reconstruct_inputs(inputs, options, progress, on_growth, None, stages, survey)

    def _by_input(self, entries: Sequence[Entry], ids: Sequence[str]) -> dict[str, Any]:
        def values(entry: Entry) -> dict[str, Any]:
            given = {n: for_input(getattr(self.options, n), entry.input.id) for n in _BY_INPUT}
            return given | {"focal_ratio": entry.focal_ratio(), "lens": entry.lens}

        rows = dict(zip(ids, map(values, entries), strict=True))
        # Defaults are left out, as `add` leaves them out: else a rerun would see a change.
        defaults = {name: getattr(Options, name) for name in _BY_INPUT}
        return {
            name: {key: row[name] for key, row in rows.items() if row[name] not in (None, default)}
            or default
            for name, default in defaults.items()
        }


def typed_path(text: str) -> str:
    """Absolute, and without the quotes that a file manager puts round it; or empty."""
    path = text.strip().strip('"')
    return path and os.path.normpath(as_path("path", path).absolute())


def _inputs(entries: Sequence[Entry]) -> list[Input]:
    """With their masks and trims. The files may have been listed days ago."""
    present = hash_files([file for entry in entries for file in entry.input.files])
    inputs = []
    for number, entry in enumerate(entries):
        for file, content in zip(entry.input.files, entry.input.hashes, strict=True):
            if present[file] != content:
                fate = "has changed" if file.exists() else "is no longer there"
                raise InputError(f"{file}: it {fate}: add it again, or remove its row")
        [masked] = with_masks([entry.input], entry.mask or None)
        inputs.append(replace(masked, trim=entry.trim()).unread(number))
    return inputs
