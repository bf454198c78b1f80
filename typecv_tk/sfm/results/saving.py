"""The saved result, which docs/saving.md describes.

What a released version wrote must always open: to change the format, raise `VERSION`, and bring
the older ones up to it as they are read.
"""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.io import archive
from typecv_tk.io.files import unreadable
from typecv_tk.io.spool import spooled
from typecv_tk.sfm.graph.edges import Edges
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.dropped import Dropped
from typecv_tk.sfm.ingest.inputs import Input, Trim
from typecv_tk.sfm.ingest.keyframes import PANORAMA_DETAIL_ZOOM, Footage, Frame
from typecv_tk.sfm.ingest.masks import Mask, Masking
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import group_cameras
from typecv_tk.sfm.mapping.assessment import assessed_anew
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import Matches
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results import saved_arrays, saved_places
from typecv_tk.sfm.stages import Stages

VERSION = 4
_FRAME_FACTS = ("index", "time", "key", "source_size", "focal_ratio", "lens", "content")
_FRAME_FLAGS = ("is_panorama", "is_wide")  # since version 3
# The folder of each picture of a frame.
_PICTURES = {"grey": "coarse", "thumbnail": "thumbnail", "detail": "detail"}


def write_saved(
    path: Path, inputs: Sequence[Input], stages: Stages, record: Mapping[str, Any]
) -> None:
    folder, views = path.absolute().parent.resolve(), stages.views

    def relative(file: Path) -> str:
        """So a project can move as a whole, and the file does not tell where it was."""
        place = file.parent.resolve() / file.name
        return Path(
            os.path.relpath(place, folder) if place.drive == folder.drive else place
        ).as_posix()

    def facts(frame: Frame) -> dict[str, Any]:
        own = {"file": relative(frame.file), "has_detail": frame.detail is not None}
        own["has_mask"], own["fix"] = frame.mask is not None, frame.fix and asdict(frame.fix)
        return own | {n: getattr(frame, n) for n in _FRAME_FACTS + _FRAME_FLAGS}

    arrays_given: dict[Mask, int] = {}

    def described(masking: Masking) -> Any:
        if isinstance(masking, Path):
            return {"file": relative(masking)}
        if isinstance(masking, Mask):
            return {"array": arrays_given.setdefault(masking, len(arrays_given))}
        if isinstance(masking, Mapping):
            return {"frames": [(index, relative(file)) for index, file in masking.items()]}
        return "function" if callable(masking) else masking

    document = {
        "version": VERSION,
        "record": record,
        "options": stages.options.record(),
        "inputs": [
            {"label": i.label, "kind": i.kind, "id": i.id, "hashes": i.hashes}
            | {"given": relative(i.given.absolute()), "files": list(map(relative, i.files))}
            | {"masks": list(map(described, i.maskings)), "trim": i.trim}
            for i in inputs
        ],
        "footage": [
            {"id": source, "problems": found.problems, "frame_count": found.frame_count}
            | {"log_problem": found.log_problem, "log_note": found.log_note}
            | {"frames": list(map(facts, found.frames))}
            for source, found in ((source, views.footage[source]) for source in views.source_ids)
        ],
        "cameras": list(map(asdict, stages.cameras.cameras)),
        "map_count": len(stages.solutions),
        "placements": [saved_places.of_placement(found.placement) for found in stages.solutions],
        "survey": stages.survey and saved_places.of_survey(stages.survey),
        "dropped": {id: sorted(own, key=str) for id, own in sorted(stages.dropped.marks.items())},
    }
    keypoints = vars(stages.keypoints) | {
        "descriptors": np.concatenate(stages.keypoints.descriptors)
    }
    tables = {
        "keypoints": keypoints,
        "matches": vars(stages.matches),
        "cameras": vars(stages.cameras) | {"moved": stages.moved},
        "pairs": vars(stages.verified) | vars(stages.verified.inliers) | vars(stages.edges),
    } | {f"maps/{number}": vars(found) for number, found in enumerate(stages.solutions)}
    pictures = {
        f"{kind}/{view}": picture
        for kind in _PICTURES
        for view, frame in enumerate(views.frames)
        if (picture := getattr(frame, _PICTURES[kind])) is not None
    }
    pictures |= {f"mask/{view}": f.mask.png for view, f in enumerate(views.frames) if f.mask}
    pictures |= {f"given_mask/{number}": mask.png for mask, number in arrays_given.items()}
    archive.write_archive(path, document, saved_arrays.flattened(tables), pictures)


def read_saved(path: Path) -> tuple[tuple[Input, ...], Stages, dict[str, Any]]:
    """The inputs, the stages' work, and the record."""
    folder = path.absolute().parent.resolve()
    with archive.reading(path) as file:
        document, stages = file.document, Stages()
        if (version := document["version"]) > VERSION:
            raise unreadable(
                path,
                f"it has format version {version}, and this typecv-tk reads up to {VERSION}:"
                " upgrade typecv-tk",
            )
        stages.options = Options.from_record(document["options"])
        stages.views = views = _read_views(file, folder, stages.options)
        inputs = tuple(_input(entry, file, folder) for entry in document["inputs"])
        if {item.id for item in inputs} != set(views.source_ids):
            raise ValueError("its inputs and its footage differ")
        marks = document.get("dropped", {})  # since version 4
        stages.dropped = Dropped({source: frozenset(own) for source, own in marks.items()})
        cameras = tuple(Camera.estimated(**camera) for camera in document["cameras"])
        tables = saved_arrays.read_tables(file, views, len(cameras), document["map_count"])

        offsets, pixels, descriptors = tables.pop("keypoints").values()
        stages.keypoints = Keypoints(offsets, pixels, np.split(spooled(descriptors), offsets[1:-1]))
        stages.matches = Matches(**tables.pop("matches"))
        stages.pairs = stages.matches.pairs
        of_view, stages.moved = tables.pop("cameras").values()
        stages.cameras = group_cameras(views, stages.options).regrouped(cameras, of_view)
        pairs = tables.pop("pairs")
        stages.edges = Edges(*map(pairs.pop, ("enough", "consistent", "accepted")))
        inliers = Matches(*map(pairs.pop, ("pairs", "offsets", "features")))
        stages.verified = Verified(inliers, **pairs)
        placements = document.get("placements", [None] * len(tables))  # since version 4
        stages.solutions = [
            Solution(**table, stage="finished", placement=saved_places.placement_in(placement))
            for table, placement in zip(tables.values(), placements, strict=True)
        ]
        stages.survey = saved_places.survey_in(document.get("survey"))
        record = dict(document["record"])
    if version < 3 and stages.solutions:
        whole = stages.as_component()
        stages.solutions = [assessed_anew(whole, found) for found in stages.solutions]
    return inputs, stages, record


def _absolute(file: str, folder: Path) -> Path:
    return Path(os.path.normpath(folder / file))


def _input(entry: Mapping[str, Any], file: archive.Archive, folder: Path) -> Input:
    files = tuple(_absolute(name, folder) for name in entry["files"])
    masks = entry.get("masks", [None] * len(files))  # since version 3
    if len(masks) != len(files):
        raise ValueError("its files and their masks differ")
    return Input(
        _absolute(entry["given"], folder),
        entry["label"],
        entry["kind"],
        files,
        entry["id"],
        tuple(entry["hashes"]),
        tuple(_masking(described, file, folder) for described in masks),
        Trim(*entry["trim"]) if entry.get("trim") else None,  # since version 3
    )


def _masking(described: Any, file: archive.Archive, folder: Path) -> Masking:
    match described:
        case None | False:
            return described
        case "function":
            return _unsaved_function
        case {"file": name}:
            return _absolute(name, folder)
        case {"array": number}:
            return Mask(file.png(f"given_mask/{number}"))
    return {int(index): _absolute(name, folder) for index, name in described["frames"]}


def _unsaved_function(frame: np.ndarray) -> np.ndarray:
    raise ValueError("the masks came from a function, which is not saved: give masks= again")


def _read_views(file: archive.Archive, folder: Path, options: Options) -> Views:
    entries = file.document["footage"]
    listed = [facts for entry in entries for facts in entry["frames"]]
    names = [
        f"{kind}/{view}"
        for view, facts in enumerate(listed)
        for kind in _PICTURES
        if kind != "detail" or facts.get("has_detail")  # version 1 has none
    ]
    pictures, numbers = iter(file.pictures(names)), itertools.count()

    def frame(facts: Mapping[str, Any]) -> Frame:
        view = next(numbers)
        grey, thumbnail = next(pictures), next(pictures)
        detail = next(pictures) if facts.get("has_detail") else None
        if (grey.ndim, thumbnail.ndim) != (2, 3):
            raise ValueError("a picture has the wrong channels")
        if detail is not None and not _is_detail_of(grey, detail):
            raise ValueError("a picture has the wrong size")
        width, height = facts["source_size"]
        own: dict[str, Any] = {name: facts[name] for name in _FRAME_FACTS}
        own["source_size"], own["detail"] = (width, height), detail
        own |= {name: bool(facts.get(name)) for name in _FRAME_FLAGS}
        own["fix"] = saved_places.fix_in(facts.get("fix"))  # since version 4
        if facts.get("has_mask"):
            own["mask"] = Mask(file.png(f"mask/{view}"))
            if own["mask"].pixels().shape != (height, width):
                raise ValueError("a mask has the wrong size")
        return Frame(_absolute(facts["file"], folder), coarse=grey, thumbnail=thumbnail, **own)

    footage = {
        e["id"]: Footage(
            tuple(map(frame, e["frames"])),
            tuple(e["problems"]),
            e["frame_count"],
            e.get("log_problem", ""),
            e.get("log_note", ""),
        )
        for e in entries
    }
    return Views.of(footage, options.canonical)


def _is_detail_of(grey: np.ndarray, detail: np.ndarray) -> bool:
    sides = zip(grey.shape, detail.shape, strict=True)
    return all(own <= larger <= PANORAMA_DETAIL_ZOOM * (own + 1) for own, larger in sides)
