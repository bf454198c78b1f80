"""The gate for how many of the true pairs retrieval finds."""

from collections.abc import Mapping
from dataclasses import field, replace

import numpy as np

from typecv_tk import checks
from typecv_tk.features.retrieval import METHODS
from typecv_tk.gates.verdict import Verdict
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.sfm.matching.candidates import retrievable, similarity_by
from typecv_tk.sfm.reconstruction import Reconstruction, checked
from typecv_tk.sfm.results.pairs import Keyframe, Pair, list_pairs
from typecv_tk.sfm.running import Run


@result
class Recall(Verdict):
    """How many of the true pairs each retrieval method finds.

    `curves[method][k]` is the share of the queries' true neighbours that lie among their k most
    similar keyframes, and `ideal[k]` the most that any ranking could reach. `method` and `k` are
    those that were judged. `rankings[method][query]` lists ids, the most similar first, and
    `pairs` holds every pair tried, by its ids in ascending order.
    """

    method: str
    k: int
    min_share: float
    curves: Mapping[str, np.ndarray]
    ideal: np.ndarray
    keyframes: tuple[Keyframe, ...]
    rankings: Mapping[str, Mapping[int, np.ndarray]]
    pairs: Mapping[tuple[int, int], Pair] = field(repr=False)

    def at(self, k: int) -> dict[str, float]:
        """The recall at `k` of each method, and the "ideal"."""
        k = min(checks.integer("k", k, 0), len(self.ideal) - 1)
        return {name: float(c[k]) for name, c in {**self.curves, "ideal": self.ideal}.items()}

    def pair(self, first: int, second: int) -> Pair:
        """The pair of two keyframes' ids, in either order. It is true if it is `accepted`."""
        return self.pairs[min(first, second), max(first, second)]

    def __repr__(self) -> str:
        if not self.ideal[-1]:
            return "recall failed: there is no true pair to find, other than neighbours in time"
        figures = self.at(self.k)
        return (
            f"{self._headline}: at k={self.k}, {self.method} reaches"
            f" {figures[self.method] / figures['ideal']:.0%} of the ideal and needs"
            f" {self.min_share:.0%} ({', '.join(f'{n} {v:.3f}' for n, v in figures.items())})"
        )


def recall(
    result: Reconstruction,
    *,
    k: int | None = None,
    min_share: float = 0.8,
    max_queries: int | None = None,
    progress: Progress = True,
) -> Recall:
    """Recall at k of each retrieval method, against exhaustive matching and verification.

    It passes if the run's own method reaches `min_share` of the ideal recall at `k`, which is the
    run's own by default. Neighbours in time are left out, as they are in retrieval. Matching every
    pair costs N² for N keyframes; `max_queries` takes that many, evenly spread, against all.
    """
    stages, keyframes = checked(result)._stages, result.keyframes
    k = checks.integer("k", max(stages.options.k, 1) if k is None else k, 1)
    min_share = checks.positive("min_share", min_share, 1)
    wanted = ~stages.dropped.flags(stages.views)
    allowed = retrievable(stages.views, np.arange(len(wanted)), wanted)
    queries = np.flatnonzero(allowed.any(axis=1))
    if max_queries is not None and checks.integer("max_queries", max_queries, 1) < len(queries):
        queries = queries[(2 * np.arange(max_queries) + 1) * len(queries) // (2 * max_queries)]

    # The run's own pairs are included, since the edge tests compare a pair with its neighbours.
    tried = np.zeros_like(allowed)
    tried[queries] = allowed[queries]
    with Reporter(progress) as reporter:
        run = Run(result._inputs, replace(stages.options, expansion=False), reporter, known=stages)
        exhaustive = run.with_pairs(np.argwhere(np.triu(tried | tried.T)))
    true = np.zeros_like(allowed)
    true[*exhaustive.verified.pairs[exhaustive.edges.accepted].T] = True
    true = ((true | true.T) & allowed)[queries]

    curves, rankings = {}, {}
    for method in METHODS:
        similarity = similarity_by(method, stages.views, stages.keypoints)(queries)
        order = np.argsort(-np.where(allowed[queries], similarity, -np.inf), axis=1, kind="stable")
        curves[method] = _curve(np.take_along_axis(true, order, axis=1))
        rankings[method] = {
            int(query): row[: allowed[query].sum()]
            for query, row in zip(queries, order, strict=True)
        }
    ideal, at = _curve(np.sort(true, axis=1)[:, ::-1]), min(k, len(keyframes))
    method = stages.options.retrieval
    passed = bool(true.any() and curves[method][at] >= min_share * ideal[at])
    pairs = {(p.first.id, p.second.id): p for p in list_pairs(exhaustive, keyframes)}
    return Recall(passed, method, k, min_share, curves, ideal, keyframes, rankings, pairs)


def _curve(hits: np.ndarray) -> np.ndarray:
    """Recall for k = 0, 1, ..., from whether each query's neighbour of each rank is true."""
    return np.concatenate([[0], hits.sum(axis=0).cumsum()]) / max(hits.sum(), 1)
