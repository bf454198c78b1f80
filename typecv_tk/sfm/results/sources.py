"""What became of each input: its tag, the evidence, and what to film to mend it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.results import result
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.inputs import Input, with_distinct_labels
from typecv_tk.sfm.mapping.travel import only_turns
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.results.camera_notes import describe_camera, readout_s
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.pairs import DROPPED, Keyframe
from typecv_tk.sfm.stages import Stages

MAX_PHOTOS_NAMED = 8


@result
class Source:
    """An input and what became of it.

    `tag` is "component 1", "component 2", ..., "alone", "rotation", "not connected", "duplicate",
    "dropped" or "unreadable", and `detail` says why. `maps` are the indices of those that it feeds.
    `camera` is in the source's pixels: that of most of its views, or None if it has no keyframes.
    `problems` says what could not be read: the file, its end, or some of the photos.
    `readout_s` is how long a video's rolling shutter takes, or None if none was modelled.
    """

    label: str
    tag: str
    detail: str
    maps: tuple[int, ...] = ()
    id: str = field(default="", repr=False)
    files: tuple[Path, ...] = field(default=(), repr=False)
    camera: Camera | None = field(default=None, repr=False)
    keyframes: tuple[Keyframe, ...] = ()
    problems: tuple[str, ...] = field(default=(), repr=False)
    readout_s: float | None = field(default=None, repr=False)


def describe_sources(
    inputs: Sequence[Input], stages: Stages, keyframes: Sequence[Keyframe], maps: Sequence[Map]
) -> tuple[Source, ...]:
    """A source for each input, in the order given."""
    inputs = with_distinct_labels(inputs)  # they may have been found at different times
    feeders = [{view.source for view in found.views} for found in maps]
    cameras = {view.id: view.camera for found in maps for view in found.views}
    shared_maps = [number for number, sources in enumerate(feeders) if len(sources) > 1]
    owners = np.array([keyframe.source for keyframe in keyframes])
    ids, sources = [item.id for item in inputs], []
    for number, item in enumerate(inputs):
        footage = stages.views.footage[item.id]
        own = tuple(keyframe for keyframe in keyframes if keyframe.source == number)
        first = ids.index(item.id)
        repeats = footage.frame_count - len(footage.frames) if item.kind == "photos" else 0
        problems = footage.problems
        if not footage.frames and not repeats:
            tag, notes = "unreadable", list(problems)
        elif first != number:
            tag, notes, problems = "duplicate", [f"same content as {inputs[first].label}"], ()
        elif not own:
            tag, notes = "duplicate", [_repeats(repeats, item, own), *problems]
        elif not (wanted := [keyframe for keyframe in own if keyframe.reason != DROPPED]):
            tag, notes = "dropped", [DROPPED, *problems]
        else:
            tag = _tag(stages, wanted, shared_maps)
            link = _link(stages, owners, number, [other.label for other in inputs])
            notes = [
                _placed(own),
                *_split(wanted),
                *([_repeats(repeats, item, own)] if repeats else []),
                *([f"trimmed to {item.trim}"] if item.trim else []),
                *_masked(stages, own),
                *_movers(stages, wanted),
                *describe_camera(stages, own, cameras),
                *link,
                *_remedy(tag, bool(link)),
                *problems,
            ]
        fed = tuple(m for m, members in enumerate(feeders) if number in members)
        camera = _camera(stages, own, cameras) if own else None
        detail = "; ".join(notes)
        sources.append(
            Source(
                item.label,
                tag,
                detail,
                fed,
                item.id,
                item.files,
                camera,
                own,
                problems,
                readout_s(stages, own),
            )
        )
    return tuple(sources)


def _tag(stages: Stages, own: Sequence[Keyframe], shared_maps: list[int]) -> str:
    placed = Counter(keyframe.map for keyframe in own if keyframe.registered)
    enough = stages.options.min_video_share * len(own)
    for number, count in placed.most_common():
        if number in shared_maps and count >= enough:
            return f"component {shared_maps.index(number) + 1}"
    if sum(count for number, count in placed.items() if number not in shared_maps) >= enough:
        return "alone"
    within = _pairs_within(stages, own)
    return "rotation" if only_turns(*within) else "not connected"


def _pairs_within(
    stages: Stages, own: Sequence[Keyframe]
) -> tuple[Verified, Keypoints, np.ndarray]:
    within = np.isin(stages.verified.pairs, [keyframe.id for keyframe in own]).all(axis=1)
    return stages.verified, stages.keypoints, np.flatnonzero(within & stages.edges.accepted)


def _split(own: Sequence[Keyframe]) -> list[str]:
    maps = sorted({keyframe.map for keyframe in own if keyframe.map is not None})
    return [f"split over maps {', '.join(map(str, maps))}, which nothing joins"] * (len(maps) > 1)


def _masked(stages: Stages, own: Sequence[Keyframe]) -> list[str]:
    count = sum(bool(stages.views.frames[keyframe.id].mask) for keyframe in own)
    return [f"{count} of {len(own)} masked"] if count else []


def _movers(stages: Stages, own: Sequence[Keyframe]) -> list[str]:
    ids = [keyframe.id for keyframe in own]
    moved, kept = stages.moved[ids].sum(), stages.keypoints.counts[ids].sum()
    share = f"{moved / max(moved + kept, 1):.0%}"
    return [f"{share} of its features lie on things that move, and were left out"] * (share != "0%")


def _placed(own: Sequence[Keyframe]) -> str:
    kind = "photos" if own[0].frame is None else "keyframes"
    reasons = Counter(keyframe.reason for keyframe in own if not keyframe.registered)
    why = ", ".join(
        f"{_listed([k.name for k in own if k.reason == reason]) if kind == 'photos' else count}:"
        f" {reason}"
        for reason, count in reasons.most_common()
    )
    return f"{len(own) - reasons.total()} of {len(own)} {kind} placed" + (
        f" ({why})" if why else ""
    )


def _repeats(count: int, item: Input, own: Sequence[Keyframe]) -> str:
    """Names the photos that were left out, if no unreadable ones lie among them."""
    used = {keyframe.name for keyframe in own}
    unused = [file.name for file in item.files if file.name not in used]
    which = f" ({_listed(unused)})" if len(unused) == count else ""
    return f"{count} left out as the same as another photo{which}"


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MAX_PHOTOS_NAMED
    return ", ".join(sorted(names)[:MAX_PHOTOS_NAMED]) + f" and {more} more" * (more > 0)


def _link(stages: Stages, owners: np.ndarray, number: int, labels: list[str]) -> list[str]:
    """How strongly a source is linked to the others, or how near it came."""
    verified, needed = stages.verified, stages.options.min_edge_inliers
    sides = owners[verified.pairs]
    crossing = (sides == number).sum(axis=1) == 1
    if not crossing.any():
        return []
    others, inliers = sides[crossing].sum(axis=1) - number, verified.inliers.counts[crossing]
    accepted = stages.edges.accepted[crossing]
    if accepted.any():
        totals = np.bincount(others[accepted], inliers[accepted])
        return [
            f"linked to {np.count_nonzero(totals)} of the other inputs by {accepted.sum()} pairs,"
            f" most strongly to {labels[totals.argmax()]} ({totals.max():.0f} inliers)"
        ]
    matches = verified.match_counts[crossing]
    best = np.lexsort((matches, inliers))[-1]
    if stages.edges.consistent[crossing][best]:
        return [
            f"no link to another input: it shares a flat picture with {labels[others[best]]}"
            f" ({inliers[best]} inliers), and nothing around it"
        ]
    return [
        f"no link to another input: the closest miss, with {labels[others[best]]}, had"
        f" {matches[best]} matches and {inliers[best]} of the {needed} inliers needed"
    ]


def _remedy(tag: str, has_company: bool) -> list[str]:
    if tag == "rotation":
        return [
            "it turns or zooms from one spot, or meets a flat surface head-on, so it shows no"
            " depth: step sideways"
        ]
    if tag == "not connected":
        return ["move round the subject slowly, in good light, with most of each view in the next"]
    if tag == "alone" and has_company:
        return [
            "if it shows the same place as another input, film a slow pass from one to the other"
        ]
    return []


def _camera(stages: Stages, own: Sequence[Keyframe], cameras: Mapping[int, Camera]) -> Camera:
    """That of most of its views, as adjusted by their map, or else as first estimated."""
    frames, start = stages.views.frames, stages.cameras
    adjusted = [cameras[keyframe.id] for keyframe in own if keyframe.registered]
    first = (start.cameras[start.of_view[k.id]].resized(*frames[k.id].source_size) for k in own)
    return Counter(adjusted or first).most_common(1)[0][0]
