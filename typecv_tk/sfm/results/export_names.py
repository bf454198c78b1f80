"""Names for exported pictures, no two of which are alike."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count

from typecv_tk.io.image_names import image_name, plain_stem
from typecv_tk.sfm.ingest.keyframes import Frame


def distinct_stems(
    frames: Mapping[int, Frame],
    faces: Mapping[int, Sequence[str]],
    sources: Mapping[int, int] | None = None,
) -> dict[int, str]:
    """By view id. Files whose names would collide, if only by case, add their ids.

    `faces` lists those of the views that are written as several pictures. `sources` tell apart
    the views of one video that was given twice, under different masks.
    """
    by_file: dict[object, list[int]] = defaultdict(list)
    for view, frame in sorted(frames.items()):
        video = frame.content, sources and sources[view]
        by_file[view if frame.index is None else video].append(view)
    files = [(views, [frames[view] for view in views]) for views in by_file.values()]
    plain = [plain_stem(own[0].file, own[0].content) for _, own in files]

    def claims_of(stem: str, views: Sequence[int]) -> set[str]:
        """The names that a file takes: those of its pictures, and of a video's trajectory."""
        own = ((frames[view].index, face) for view in views for face in faces.get(view, [""]))
        pictures = {image_name(stem.lower(), *picture) for picture in own}
        return pictures if frames[views[0]].index is None else pictures | {f"{stem.lower()}.tum"}

    wanted = [claims_of(stem, views) for stem, (views, _) in zip(plain, files, strict=True)]
    uses = Counter(chain.from_iterable(wanted))
    stems: dict[int, str] = {}
    taken = set(uses)
    for (views, own), stem, claims in zip(files, plain, wanted, strict=True):
        if any(uses[name] > 1 for name in claims):
            with_id = f"{stem}-{own[0].content[:8]}"
            choices = chain([with_id], (f"{with_id}-{number}" for number in count(2)))
            stem = next(choice for choice in choices if taken.isdisjoint(claims_of(choice, views)))
            taken |= claims_of(stem, views)
        stems |= dict.fromkeys(views, stem)
    return stems
