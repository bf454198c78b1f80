"""The gate for whether the maps can be trusted."""

from typecv_tk.gates.verdict import Verdict
from typecv_tk.results import result
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.doubts import Doubt


@result
class Quality(Verdict):
    """The doubts of each map."""

    doubts: tuple[tuple[Doubt, ...], ...]

    def __repr__(self) -> str:
        if not self.doubts:
            return f"{self._headline}: there is no map"
        good = sum(not own for own in self.doubts)
        lines = (f"map {n}, {d.kind}: {d.text}" for n, own in enumerate(self.doubts) for d in own)
        return "\n  ".join(
            [f"{self._headline}: {good} of {len(self.doubts)} maps are good", *lines]
        )


def quality(result: Reconstruction) -> Quality:
    """Whether there is a map, and every map's verdict is "good"."""
    doubts = tuple(found.doubts for found in checked(result).maps)
    return Quality(bool(doubts) and not any(doubts), doubts)
