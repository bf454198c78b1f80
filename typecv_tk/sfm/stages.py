"""All that the stages of a reconstruction made, from which a result is derived."""

from collections.abc import Sequence

import numpy as np

from typecv_tk.sfm.georeferencing.placing import Placer
from typecv_tk.sfm.graph.edges import Edges
from typecv_tk.sfm.graph.verification import Verified
from typecv_tk.sfm.ingest.dropped import Dropped
from typecv_tk.sfm.ingest.survey import Survey
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.lenses.cameras import Cameras
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.matching.keypoints import Keypoints
from typecv_tk.sfm.matching.matches import (
    Matches,
)
from typecv_tk.sfm.options import Options


class Stages:
    """What each stage made under `options`. Nothing here depends on the inputs' names or order.

    `verified` has the `pairs`, and those that expansion added. `solutions` come largest first.
    `moved` counts each view's features that lay on something that moves, and were dropped. The
    views that the user has `dropped` have no features, and are in no pair. `survey` has the user's
    control points.
    """

    options: Options
    views: Views
    keypoints: Keypoints
    pairs: np.ndarray
    matches: Matches
    moved: np.ndarray
    cameras: Cameras
    verified: Verified
    edges: Edges
    solutions: list[Solution]
    dropped = Dropped()
    survey: Survey | None = None

    @property
    def placer(self) -> Placer:
        return Placer(self.views, self.keypoints, self.cameras, self.survey)

    def as_component(self) -> Component:
        """All the views, under their own numbers."""
        graph = self.views, self.keypoints, self.cameras, self.verified, self.edges.accepted
        return Component.of(np.arange(len(self.views)), *graph, self.options.seed)


def largest_first(solutions: Sequence[Solution]) -> list[Solution]:
    return sorted(solutions, key=lambda solution: (-solution.size, solution.views[0]))
