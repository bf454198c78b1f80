"""The lab's work on disk: for each piece a JSON file, and the saved result that it names."""

import json
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from typecv_tk.io.drafts import replacing
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets.lab_plan import Entry, Plan

VERSION = 1
_TYPED = ("focal_mm", "lens", "start_s", "end_s")


class Work:
    """`plan` is what the lab shows, and `made` is the plan of the result in `result_file`.

    `sized` is as `Edited` has it.
    """

    def __init__(self, folder: Path):
        self.folder, self.file = folder, _new_file(folder, "work", ".json")
        self.plan, self.made = Plan(), Plan()
        self.result_file: Path | None = None
        self.sized: frozenset[str] = frozenset()
        self._text: str | None = None  # of the file, when it was last read or written

    @classmethod
    def all_in(cls, folder: Path) -> list["Work"]:
        """The newest first. A file that cannot be read is left alone."""
        found = []
        for file in folder.glob("work-*.json"):
            with suppress(OSError, ValueError, LookupError, TypeError):
                found.append((file.stat().st_mtime_ns, cls._read(file)))
        return [work for _, work in sorted(found, key=lambda pair: -pair[0])]

    @property
    def title(self) -> str:
        labels = [entry.input.label for entry in self.plan.entries or self.made.entries]
        more = f" and {len(labels) - 2} more" if len(labels) > 2 else ""
        when = time.strftime("%d %b %H:%M", time.localtime(self.file.stat().st_mtime))
        return f"{when}: {', '.join(labels[:2])}{more}"

    def store(self, result: Reconstruction) -> Path:
        """Write a result for `finished`. This is the slow part, and any thread may do it."""
        self.folder.mkdir(parents=True, exist_ok=True)
        return result.save(_new_file(self.folder, "map", ".typecv"))

    def finished(self, made: Plan, result_file: Path, sized: frozenset[str]) -> None:
        """Take a new result. The last one stays as a work of its own, if it had other inputs."""
        before, now = ({e.input.content_id for e in plan.entries} for plan in (self.made, made))
        plan, earlier = self.plan, self.result_file
        if not before <= now:
            self.save(self.made)
            self.file, self._text = _new_file(self.folder, "work", ".json"), None
        self.made, self.result_file, self.sized = made, result_file, sized
        self.save(plan)
        if earlier and all(work.result_file != earlier for work in self.all_in(self.folder)):
            earlier.unlink(missing_ok=True)

    def save(self, plan: Plan) -> None:
        self.plan = plan
        if not (plan.entries or self.result_file or self._text):
            return
        if self.file.exists() and self.file.read_text(encoding="utf-8") != self._text:
            self.file = _new_file(self.folder, "work", ".json")  # another lab has it open too
        document = {
            "version": VERSION,
            "plan": self._described(plan),
            "made": self._described(self.made),
            "result": self.result_file and self.result_file.name,
            "sized": sorted(self.sized),
        }
        text = json.dumps(document, indent=1)
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.file) as draft:
            draft.write_text(text, encoding="utf-8")
        self._text = text

    @classmethod
    def _read(cls, file: Path) -> "Work":
        work = cls(file.parent)
        work.file, work._text = file, file.read_text(encoding="utf-8")
        document = json.loads(work._text)
        if document["version"] > VERSION:
            raise ValueError("it is from a newer version")
        work.plan, work.made = work._plan(document["plan"]), work._plan(document["made"])
        work.result_file = document["result"] and work.folder / Path(document["result"]).name
        work.sized = frozenset(document.get("sized", ()))
        return work

    def _described(self, plan: Plan) -> dict[str, Any]:
        def relative(path: Path) -> str:
            """So that a notebook's folder can move as a whole."""
            place = path.absolute()
            return (
                os.path.relpath(place, self.folder)
                if place.drive == self.folder.drive
                else str(place)
            )

        entries = [
            {name: getattr(entry, name) for name in (*_TYPED, "size")}
            | {name: getattr(entry.input, name) for name in ("label", "kind", "id", "hashes")}
            | {
                "given": relative(entry.input.given),
                "files": list(map(relative, entry.input.files)),
            }
            | {"mask": entry.mask and relative(Path(entry.mask))}
            for entry in plan.entries
        ]
        survey = plan.control_points and relative(Path(plan.control_points))
        return {"entries": entries, "options": plan.options.record(), "control_points": survey}

    def _plan(self, described: dict[str, Any]) -> Plan:
        def absolute(name: str) -> Path:
            return Path(os.path.normpath(self.folder / name))

        def entry(own: dict[str, Any]) -> Entry:
            files, hashes = tuple(map(absolute, own["files"])), tuple(own["hashes"])
            item = Input(
                absolute(own["given"]), own["label"], own["kind"], files, own["id"], hashes
            )
            mask = own["mask"] and str(absolute(own["mask"]))
            return Entry(
                item, tuple(own["size"]), mask=mask, **{name: own[name] for name in _TYPED}
            )

        survey = described.get("control_points", "")
        entries = tuple(map(entry, described["entries"]))
        options = Options.from_record(described["options"])
        return Plan(entries, options, survey and str(absolute(survey)))


def _new_file(folder: Path, kind: str, suffix: str) -> Path:
    return folder / f"{kind}-{time.strftime('%Y-%m-%d')}-{uuid.uuid4().hex[:8]}{suffix}"
