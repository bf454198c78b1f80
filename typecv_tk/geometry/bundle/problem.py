"""A bundle adjustment as arrays: observations, blocks of unknowns, and priors on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from typecv_tk.kernels.bundle.observation import DISTORTION, LENS, MOTION, POSE
from typecv_tk.results import result

__all__ = ["DISTORTION", "LENS", "MOTION", "POSE", "Blocks", "Geometry", "Prior", "Problem", "Term"]

# The unknowns of a LENS block. The first two are logarithms; each other is its column of the lens.
LENS_UNKNOWNS = ("focal", "aspect", "cx", "cy", "k1", "k2")


@result
class Geometry:
    """What an adjustment moves: each view's pose (3, 4), lens and shutter motion, and the points.

    A motion is the turn and the shift of the scene, in the camera's frame, over one readout.
    """

    poses: np.ndarray
    lenses: np.ndarray
    motions: np.ndarray
    points: np.ndarray


@result
class Blocks:
    """A family of blocks of one kind; `kernels.bundle.observation` lists the kinds.

    View v takes the steps of block `of_view[v]`, or of none if that is -1. `free` (B, 6) flags the
    unknowns that may change. A block of no view is an unknown of the priors alone.
    """

    kind: int
    of_view: np.ndarray
    free: np.ndarray

    @classmethod
    def by_view(cls, kind: int, views: np.ndarray, free: ArrayLike = True) -> "Blocks":
        """Block v is view v's own. Only those of the `views` flagged are free."""
        return cls(kind, np.arange(len(views)), views[:, None] & np.broadcast_to(free, 6))


class Term(NamedTuple):
    """For each error of a prior: one unknown of one block, and how much its step adds."""

    family: Blocks
    blocks: ArrayLike
    unknowns: ArrayLike
    weights: ArrayLike


class Prior(NamedTuple):
    """Errors, in standard deviations, that change linearly with the steps of any blocks."""

    errors: np.ndarray
    terms: Sequence[Term]

    def against_noise(self, noise_px: float) -> "Prior":
        """For observations with this noise, which the adjuster takes for 1 px."""
        terms = [term._replace(weights=noise_px * np.asarray(term.weights)) for term in self.terms]
        return Prior(noise_px * self.errors, terms)


@result
class Problem:
    """Observations grouped by point (`offsets`), and the unknowns. The poses' family is first."""

    offsets: np.ndarray
    views: np.ndarray
    pixels: np.ndarray
    families: Sequence[Blocks]
    priors: Sequence[Prior] = ()

    def with_pose(self, view: int, free: bool) -> "Problem":
        """With one view's pose set free, or fixed."""
        old = self.families[0]
        new = Blocks(POSE, old.of_view, old.free.copy())
        new.free[old.of_view[view]] = free
        priors = [
            Prior(errors, [t._replace(family=new) if t.family is old else t for t in terms])
            for errors, terms in self.priors
        ]
        return Problem(self.offsets, self.views, self.pixels, (new, *self.families[1:]), priors)
