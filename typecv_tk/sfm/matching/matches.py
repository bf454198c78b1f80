"""Matches the features of candidate pairs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from typecv_tk import segments, threads
from typecv_tk.features.descriptors import match_any
from typecv_tk.geometry.ransac import Problems
from typecv_tk.progress import Advance
from typecv_tk.results import result
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.matching.keypoints import Keypoints, as_complex, name_of
from typecv_tk.sfm.matching.own_functions import Described, OwnFunction, match_by
from typecv_tk.sfm.spreading import HERE, Spread

# A match that moves less is a logo, a timestamp or a speck on the lens.
MIN_TRAVEL_PX = 0.7
PAIRS_PER_JOB, OWN_PAIRS_PER_JOB, PAIRS_PER_THREAD_TASK = 500, 50, 200


@result
class Matches:
    """Pair p of `pairs` (P, 2) has the rows of `features` (M, 2) that begin at `offsets[p]`.

    A row holds a feature index in each of the pair's two views.
    """

    pairs: np.ndarray
    offsets: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, pairs: np.ndarray, rows: Sequence[np.ndarray]) -> "Matches":
        features = np.concatenate([np.empty((0, 2)), *rows], dtype=np.uint16, casting="unsafe")
        return cls(pairs, segments.offsets_of([len(own) for own in rows]), features)

    @classmethod
    def none(cls) -> "Matches":
        return cls.of(np.empty((0, 2), int), [])

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.offsets)

    def throughout(self, keypoints: Keypoints) -> np.ndarray:
        """`features` as global indices into `keypoints`, instead of indices within each view."""
        numbers = np.repeat(keypoints.offsets[self.pairs].astype(np.int32), self.counts, axis=0)
        numbers += self.features
        return numbers

    def ends(self, keypoints: Keypoints) -> np.ndarray:
        """Where each match (M, 2) lies in its two views, as x + iy."""
        return as_complex(keypoints.pixels).take(self.throughout(keypoints))

    def of_pairs(self, chosen: np.ndarray, at_most: int | None = None) -> "Matches":
        """The matches of some pairs, each thinned evenly to `at_most`."""
        if at_most is None:  # a slice for each pair is faster than an index for each match
            spans = map(slice, self.offsets[chosen].tolist(), self.offsets[chosen + 1].tolist())
            return Matches.of(self.pairs[chosen], [self.features[span] for span in spans])
        offsets, rows = segments.select(self.offsets, chosen, at_most)
        return Matches(self.pairs[chosen], offsets, self.features.take(rows, axis=0))

    def where(self, kept: np.ndarray) -> "Matches":
        """The same pairs, with only the matches flagged in `kept`."""
        offsets, rows = segments.filtered(self.offsets, kept)
        return Matches(self.pairs, offsets, threads.take(self.features, rows))

    def renumbered(self, numbers: np.ndarray) -> "Matches":
        """With view v renumbered to `numbers[v]`, which must be ascending."""
        return replace(self, pairs=numbers[self.pairs])

    def among(self, keypoints: Keypoints, kept: np.ndarray) -> "Matches":
        """Those between the features flagged, numbered as if there were no others."""
        left = self.where(kept[self.throughout(keypoints)].all(axis=1))
        before = segments.offsets_of(kept)
        firsts = before[keypoints.offsets[left.pairs]].repeat(left.counts, axis=0)
        return replace(
            left, features=(before[left.throughout(keypoints)] - firsts).astype(np.uint16)
        )

    def followed_by(self, other: "Matches") -> "Matches":
        return Matches(
            np.concatenate([self.pairs, other.pairs]),
            np.concatenate([self.offsets[:-1], other.offsets + self.offsets[-1]]),
            np.concatenate([self.features, other.features]),
        )

    def merged(self, other: "Matches") -> "Matches":
        """The pairs of both, in order."""
        both = self.followed_by(other)
        return both.of_pairs(in_order(both.pairs))

    def problems(
        self, keypoints: Keypoints, rays: np.ndarray, contexts: np.ndarray, view_seeds: np.ndarray
    ) -> Problems:
        """One two-view RANSAC problem for each pair, given each feature's ray."""
        rows = threads.take(rays, self.throughout(keypoints)).reshape(-1, 6)
        return Problems(rows, self.offsets, contexts, self.seeds(view_seeds))

    def seeds(self, view_seeds: np.ndarray) -> np.ndarray:
        """A RANSAC seed for each pair, mixed from the seeds of its two views."""
        first, second = view_seeds[self.pairs].T
        return first * np.uint32(0x9E3779B1) + second


def in_order(pairs: np.ndarray) -> np.ndarray:
    """The indices that sort pairs (P, 2)."""
    return np.lexsort(pairs.T[::-1])


def not_among(pairs: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Flags the pairs (P, 2) that are not in `others`."""
    return ~np.isin(pairs @ (2**32, 1), others @ (2**32, 1))


def match_candidates(
    keypoints: Keypoints, pairs: np.ndarray, ratio: float, advance: Advance, spread: Spread = HERE
) -> Matches:
    """Mutual nearest neighbours that pass the ratio test and do not stay put in the image."""

    def job(part: np.ndarray) -> tuple[int, tuple[object, ...]]:
        views, own_pairs = np.unique(part, return_inverse=True)
        return len(part), ([keypoints.descriptors[view] for view in views], own_pairs, ratio)

    parts = spread.run(
        match_any, [job(pairs[s]) for s in spread.cut(len(pairs), PAIRS_PER_JOB)], advance
    )
    return moving(Matches.of(pairs, [rows for part in parts for rows in part]), keypoints)


def match_candidates_by(
    matcher: OwnFunction,
    keypoints: Keypoints,
    frames: Sequence[Frame],
    pairs: np.ndarray,
    advance: Advance,
    spread: Spread,
) -> Matches:
    """As `match_candidates`, by the user's function."""

    def described(view: int) -> Described:
        height, width = frames[view].grey.shape
        return Described(*keypoints[view], (width, height), name_of(frames[view]))

    def job(part: np.ndarray) -> tuple[int, tuple[object, ...]]:
        return len(part), (matcher, {v: described(v) for v in np.unique(part).tolist()}, part)

    jobs = [job(pairs[s]) for s in spread.cut(len(pairs), OWN_PAIRS_PER_JOB)]
    parts = spread.run(match_by, jobs, advance)
    return moving(Matches.of(pairs, [rows for part in parts for rows in part]), keypoints)


def moving(matches: Matches, keypoints: Keypoints) -> Matches:
    def moves(pairs: np.ndarray) -> np.ndarray:
        ends = matches.of_pairs(pairs).ends(keypoints)
        return np.abs(ends[:, 0] - ends[:, 1]) >= MIN_TRAVEL_PX

    count = len(matches.pairs)
    parts = np.array_split(np.arange(count), 1 + count // PAIRS_PER_THREAD_TASK)
    return matches.where(np.concatenate(threads.each(moves, parts)))
