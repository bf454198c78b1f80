"""The gate that checks that the order of the inputs changes nothing."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from typecv_tk.camera import Pose, centers
from typecv_tk.errors import GeometryEstimationError
from typecv_tk.gates.verdict import Verdict
from typecv_tk.geometry.coordinates import center_and_radius
from typecv_tk.geometry.similarity import align_similarity
from typecv_tk.progress import Progress
from typecv_tk.results import result
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.trims import with_trims
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Paths, Reconstruction, reconstruct_inputs

# Identifies a keyframe across input orders: its source's id, and its index within the source.
_Key = tuple[str, int]


@result
class Shuffle(Verdict):
    """`differences` names what changed with the order; `orders` are those tried, as indices.

    `center_difference` (over the radius of the camera centres) and `rotation_difference_deg` are
    the maxima over all views, after Sim(3) alignment. Both are infinite if the maps differ too much
    to align.
    """

    orders: tuple[tuple[int, ...], ...]
    differences: tuple[str, ...]
    center_difference: float
    rotation_difference_deg: float

    def __repr__(self) -> str:
        if self.passed:
            return f"{self._headline}: {len(self.orders)} orders give the same bits"
        return (
            f"{self._headline}: the {', '.join(self.differences)} differ; centres by up to"
            f" {self.center_difference:.2g} of their radius, rotations by up to"
            f" {self.rotation_difference_deg:.2g}°"
        )


def shuffle(inputs: Paths, *, progress: Progress = True, **settings: Any) -> Shuffle:
    """Reconstruct in the given, the reversed and a permuted order, and compare bit for bit.

    `settings` are those of `reconstruct`. With `canonical=False` this gate fails.
    """
    found = with_masks(find_inputs(inputs), settings.pop("masks", None))
    found = with_trims(found, settings.pop("trim", None))
    if len({item.id for item in found}) < 2:
        raise ValueError("inputs has only one source, and so one order: give two or more")
    options, given = Options().changed(settings, found), tuple(range(len(found)))
    orders = tuple(dict.fromkeys([given, given[::-1], given[1::2] + given[::2]]))
    runs = (_facts(reconstruct_inputs([found[i] for i in o], options, progress)) for o in orders)
    first, *others = runs
    differences = [name for name in first if any(first[name] != run[name] for run in others)]
    gaps = [gap for run in others for gap in _gaps(first, run)] if differences else []
    center, rotation_deg = np.max([(0, 0), *gaps], axis=0).tolist()
    return Shuffle(not differences, orders, tuple(differences), center, rotation_deg)


def _facts(built: Reconstruction) -> dict[str, Any]:
    keys: dict[int, _Key] = {
        keyframe.id: (source.id, place)
        for source in built.sources
        for place, keyframe in enumerate(source.keyframes)
    }
    views = {keys[view.id]: view for found in built.maps for view in found.views}
    edges = (pair for pair in built.graph if pair.accepted)
    return {
        "keyframes": {keys[keyframe.id]: keyframe.frame for keyframe in built.keyframes},
        "edges": {frozenset((keys[pair.first.id], keys[pair.second.id])) for pair in edges},
        "components": {frozenset(keys[view.id] for view in found.views) for found in built.maps},
        "registered views": set(views),
        "cameras": {key: view.camera for key, view in views.items()},
        "poses": {key: view.pose.matrix.tolist() for key, view in views.items()},
        "points": {found.points.tobytes() for found in built.maps},
    }


def _gaps(first: dict[str, Any], other: dict[str, Any]) -> Iterator[tuple[float, float]]:
    """Centre and rotation differences between each map and its counterpart in the other run."""
    for members in first["components"]:
        shared = sorted(max((members & them for them in other["components"]), key=len, default=()))
        ours, theirs = (np.array([run["poses"][key] for key in shared]) for run in (first, other))
        try:
            if len(shared) < 2:
                raise GeometryEstimationError
            move = align_similarity(*(list(map(Pose.from_matrix, p)) for p in (theirs, ours)))
        except GeometryEstimationError:
            yield np.inf, np.inf
            continue
        theirs = move.apply_to_matrices(theirs)
        distances = np.linalg.norm(centers(theirs) - centers(ours), axis=1)
        turns = Rotation.from_matrix(theirs[:, :, :3] @ ours[:, :, :3].swapaxes(1, 2)).magnitude()
        yield distances.max() / center_and_radius(centers(ours))[1], np.degrees(turns.max())
