"""A result with what has been done to it by hand, in the viewer or the lab."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from typecv_tk.geometry.similarity import Similarity
from typecv_tk.sfm.dense.scaling import scaled_with
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.pairs import DROPPED
from typecv_tk.widgets.dense_drawing import DenseDrawing


@dataclass(frozen=True, eq=False)
class Edited:
    """`sized` has the keys of the views whose maps were given a size in metres.

    `dense` is by map, and `code` has the calls that made the edits.
    """

    result: Reconstruction
    sized: frozenset[str] = frozenset()
    dense: Mapping[int, DenseDrawing] = field(default_factory=dict)
    code: tuple[str, ...] = ()

    @property
    def is_edited(self) -> bool:
        return bool(self.sized) or any(k.reason == DROPPED for k in self.result.keyframes)

    def unit(self, number: int) -> str:
        """That of a map's lengths, if it has one."""
        found = self.result.maps[number]
        is_sized = self.sized and not self.sized.isdisjoint(_places(found))
        return "m" if found.georeference or is_sized else ""

    def with_dense(self, dense: DenseDrawing) -> "Edited":
        return replace(self, dense={**self.dense, dense.dense.map: dense})

    def scaled(self, number: int, gain: float) -> "Edited":
        """The code names no position, which in a surveyor's own world would tell a place."""
        found = self.result.maps[number].scaled((0, 0, 0), (1, 0, 0), gain)
        result, dense = self.result.with_map(number, found), dict(self.dense)
        if number in dense:
            dense[number] = DenseDrawing(scaled_with(dense[number].dense, found, gain), result)
        call = f"result.maps[{number}].scaled((0, 0, 0), (1, 0, 0), {gain})"
        code = *self.code, f"result = result.with_map({number}, {call})"
        return Edited(result, self.sized | set(_places(found)), dense, code)

    def without(self, number: int, view: int) -> "Edited":
        result = self.result.without(self.result.maps[number].views[view], progress=False)
        call = f"result = result.without(result.maps[{number}].views[{view}])"
        return Edited(result, self.sized, {}, (*self.code, call))

    def carried_to(self, result: Reconstruction, *, over_georeference: bool) -> "Edited":
        """A later result, in which the maps of the same views have the size that was given."""
        sized: set[str] = set()
        given = [own for own in map(_places, self.result.maps) if not self.sized.isdisjoint(own)]
        for number, found in enumerate(result.maps if given else ()):
            now = _places(found)
            before = max(given, key=lambda own: len(own.keys() & now.keys()))
            shared = [key for key in now if key in before]
            if len(shared) < 2 or (found.georeference and not over_georeference):
                continue
            old, new = (np.var([own[key] for key in shared], axis=0).sum() for own in (before, now))
            move = Similarity(float(np.sqrt(old / new)), np.eye(3), np.zeros(3))
            result, sized = result.with_map(number, found.transformed(move)), sized | set(now)
        return Edited(result, frozenset(sized))


def _places(found: Map) -> dict[str, np.ndarray]:
    """Where each view stands, by a key that outlasts a new run."""
    return {f"{v._frame.content[:16]}:{v.frame}": v.pose.center for v in found.views}
