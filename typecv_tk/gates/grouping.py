"""Gates on grouping: related videos must share a map, and an unrelated one must stay apart."""

from collections import Counter
from dataclasses import field
from typing import Any

from typecv_tk import checks
from typecv_tk.gates.verdict import Verdict
from typecv_tk.progress import Progress
from typecv_tk.results import result
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.trims import with_trims
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Paths, Reconstruction, checked, reconstruct_inputs
from typecv_tk.sfm.results.pairs import DROPPED


@result
class Connection(Verdict):
    """The labels of the sources that share `result.maps[map]`, and of those that are `apart`."""

    map: int | None
    connected: tuple[str, ...]
    apart: tuple[str, ...]
    mean_error_px: float
    min_share: float
    max_error_px: float

    @property
    def share(self) -> float:
        return len(self.connected) / (len(self.connected) + len(self.apart))

    def __repr__(self) -> str:
        if self.map is None:
            return f"{self._headline}: there is no map"
        return (
            f"{self._headline}: {len(self.connected)} of {len(self.connected + self.apart)} inputs"
            f" share map {self.map} ({self.share:.0%}, needs {self.min_share:.0%}), with a mean"
            f" error of {self.mean_error_px:.2f} px (needs under {self.max_error_px:g})"
        )


def connection(
    result: Reconstruction, *, min_share: float = 8 / 11, max_error_px: float = 1.0
) -> Connection:
    """Whether `min_share` of the inputs share one map, whose mean error is under `max_error_px`.

    An input counts if the map has the run's `min_video_share` of its keyframes. Duplicates, and
    what was dropped, are left out.
    """
    sources = [s for s in checked(result).sources if s.tag not in ("duplicate", "dropped")]
    limits = (
        checks.positive("min_share", min_share, 1),
        checks.positive("max_error_px", max_error_px),
    )
    if not result.maps:
        return Connection(False, None, (), tuple(s.label for s in sources), float("nan"), *limits)
    needed = result.record["options"]["min_video_share"]
    placed = [Counter(k.map for k in source.keyframes if k.reason != DROPPED) for source in sources]
    members = [
        [0 < counts[number] >= needed * counts.total() for counts in placed]
        for number in range(len(result.maps))
    ]
    best = members.index(max(members, key=sum))
    connected, apart = (
        tuple(s.label for s, inside in zip(sources, members[best], strict=True) if inside == wanted)
        for wanted in (True, False)
    )
    error_px = result.maps[best].mean_error_px
    passed = len(connected) / len(sources) >= min_share and error_px < max_error_px
    return Connection(passed, best, connected, apart, error_px, *limits)


@result
class Distractor(Verdict):
    """The `edges` that the unrelated inputs got, and whether the others kept the `same_groups`.

    `largest_rejected` is the most inliers of any of their pairs that was rejected, and should be
    under the `aim`. A pair with too few matches to be verified has no inliers, so `most_matches`
    gives the largest raw match count. `result` is the run that includes the unrelated inputs.
    """

    edges: int
    same_groups: bool
    largest_rejected: int
    aim: float
    most_matches: int
    result: Reconstruction = field(repr=False)

    def __repr__(self) -> str:
        return (
            f"{self._headline}: {self.edges} edges to the unrelated input, and the others group"
            f" {'as' if self.same_groups else 'otherwise than'} they do without it; the largest"
            f" rejected pair has {self.largest_rejected} inliers (the aim is under {self.aim:g})"
        )


def distractor(
    inputs: Paths, unrelated: Paths, *, progress: Progress = True, **settings: Any
) -> Distractor:
    """Reconstruct with and without an unrelated input: it must get no edge, and regroup nothing.

    `settings` are those of `reconstruct`.
    """
    related, strangers = find_inputs(inputs), find_inputs(unrelated)
    contents = {content for item in related for content in item.hashes}
    if repeats := [s.label for s in strangers if not contents.isdisjoint(s.hashes)]:
        raise ValueError(f"unrelated has {repeats[0]}, which is among the inputs too: leave it out")
    masked = with_masks(related + strangers, settings.pop("masks", None))
    masked = with_trims(masked, settings.pop("trim", None))
    related = [item for item in masked if not contents.isdisjoint(item.hashes)]
    strangers = masked[len(related) :]
    options = Options().changed(settings, related + strangers)
    both = reconstruct_inputs(related + strangers, options, progress)
    for source in both.sources[len(related) :]:
        if source.tag == "unreadable":
            raise ValueError(f"unrelated has {source.label}, which is unreadable: {source.detail}")
    alone = reconstruct_inputs(related, options, progress)

    def groups(run: Reconstruction) -> set[frozenset[int]]:
        feeders = ({view.source for view in found.views} for found in run.maps)
        return {frozenset(own) for own in feeders if min(own) < len(related)}

    crossing = [
        pair
        for pair in both.graph
        if (pair.first.source < len(related)) != (pair.second.source < len(related))
    ]
    edges, same_groups = sum(pair.accepted for pair in crossing), groups(both) == groups(alone)
    return Distractor(
        passed=not edges and same_groups,
        edges=edges,
        same_groups=same_groups,
        largest_rejected=max((p.inliers for p in crossing if not p.accepted), default=0),
        aim=options.min_edge_inliers / 2,
        most_matches=max((pair.matches for pair in crossing), default=0),
        result=both,
    )
