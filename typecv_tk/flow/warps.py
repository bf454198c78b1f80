"""The five families of warps, and the four ways in which a step updates one.

A warp is a 3×3 matrix. Near the identity a family is I + Σ pᵢ Gᵢ, over its *generators* G.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from typecv_tk.kernels.flow import align

_ENTRY = np.eye(9).reshape(9, 3, 3)
_SHIFTS, _TURN, _ZOOM = [_ENTRY[2], _ENTRY[5]], _ENTRY[3] - _ENTRY[1], _ENTRY[0] + _ENTRY[4]
_SHEARS, _TILTS = [_ENTRY[0] - _ENTRY[4], _ENTRY[1] + _ENTRY[3]], [_ENTRY[6], _ENTRY[7]]
_ALL = np.array([*_SHIFTS, _TURN, _ZOOM, *_SHEARS, *_TILTS])
GENERATORS = {
    "translation": _ALL[:2],
    "euclidean": _ALL[:3],
    "similarity": _ALL[:4],
    "affine": _ALL[:6],
    "homography": _ALL,
}


def nearest(family: str, matrix: np.ndarray) -> np.ndarray:
    """The family's warp nearest to a matrix, with 1 as its last entry."""
    generators = GENERATORS["similarity" if family == "euclidean" else family]
    along = np.tensordot(generators, matrix / matrix[2, 2] - np.eye(3), 2)
    warp = np.eye(3) + np.tensordot(along / (generators**2).sum(axis=(1, 2)), generators, 1)
    if family == "euclidean":
        warp[:2, :2] /= np.hypot(*warp[:2, 0])
    return warp


def derivatives(family: str, warp: np.ndarray) -> np.ndarray:
    """∂W/∂pᵢ at this warp. Only an angle does not enter the matrix linearly."""
    if family == "euclidean":
        return np.array([*_SHIFTS, _TURN @ _linear_part(warp)])
    return GENERATORS[family]


def apply(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Where a warp takes points (..., 2)."""
    projective = points @ matrix[:, :2].T + matrix[:, 2]
    return projective[..., :2] / projective[..., 2:]


def corners_of(size: tuple[int, ...]) -> np.ndarray:
    """The corner pixels of an image of this width and height."""
    return np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(size) - 1.0)


def _linear_part(warp: np.ndarray) -> np.ndarray:
    return np.array([[*warp[0, :2], 0], [*warp[1, :2], 0], [0, 0, 1]])


def _added(family: str, warp: np.ndarray, step: np.ndarray) -> np.ndarray:
    """W(x; p + Δp)"""
    return nearest(family, warp + np.tensordot(step, derivatives(family, warp), 1))


def _composed(family: str, warp: np.ndarray, step: np.ndarray) -> np.ndarray:
    """W(W(x; Δp); p)"""
    return nearest(family, warp @ _added(family, np.eye(3), step))


def _composed_with_inverse(family: str, warp: np.ndarray, step: np.ndarray) -> np.ndarray:
    """W(W(x; Δp)⁻¹; p). The template moves the opposite way to the image, hence the sign."""
    return nearest(family, warp @ np.linalg.pinv(_added(family, np.eye(3), -step)))


def _at_identity(family: str, warp: np.ndarray) -> np.ndarray:
    return GENERATORS[family]


def _seen_from_template(family: str, warp: np.ndarray) -> np.ndarray:
    """(∂W/∂x)⁻¹ ∂W/∂p: Hager and Belhumeur's, as ∇I(W) ≈ ∇T (∂W/∂x)⁻¹."""
    return np.linalg.pinv(_linear_part(warp)) @ derivatives(family, warp)


@dataclass(frozen=True)
class Algorithm:
    gradient: int  # whose gradient it uses; with the template's, the Hessian is summed only once
    directions: Callable[[str, np.ndarray], np.ndarray]  # what each parameter does to the entries
    update: Callable[[str, np.ndarray, np.ndarray], np.ndarray]


ALGORITHMS = {
    "forward_additive": Algorithm(align.IMAGE, derivatives, _added),
    "forward_compositional": Algorithm(align.WARPED_IMAGE, _at_identity, _composed),
    "inverse_compositional": Algorithm(align.TEMPLATE, _at_identity, _composed_with_inverse),
    "inverse_additive": Algorithm(align.TEMPLATE, _seen_from_template, _added),
}
