"""A dense map as it is drawn: a sample of its cloud, a coarse mesh, and each view's depth."""

from typing import Any

import cv2
import numpy as np

from typecv_tk.progress import Progress
from typecv_tk.sfm.dense.cloud import Dense
from typecv_tk.sfm.dense.meshing import Mesh
from typecv_tk.sfm.reconstruction import Reconstruction
from typecv_tk.widgets import map_notes, palette
from typecv_tk.widgets.map_drawing import MapDrawing

MAX_POINTS, MAX_FACES = 1_000_000, 600_000
_UNMEASURED_BRIGHTNESS = 0.3


class DenseDrawing:
    """`points` and `colors` are the sample, in the map's world."""

    def __init__(self, dense: Any, result: Reconstruction):
        if not isinstance(dense, Dense):
            raise ValueError(f"dense is a {type(dense).__name__}: give what result.dense() returns")
        poses = [view.pose.matrix for view in dense.views]
        if not any(np.array_equal(poses, own.scene.poses) for own in result.maps[dense.map :][:1]):
            raise ValueError(
                f"dense is not of this result's map {dense.map}, or that has been moved since: give"
                " what this result's dense() returns"
            )
        # The points come row by row, so every n-th of them would make stripes.
        lots = np.random.default_rng(0).random(len(dense.points), np.float32)
        sample = np.flatnonzero(lots * len(lots) < MAX_POINTS)
        self.dense, self.points, self.colors = dense, dense.points[sample], dense.colors[sample]
        self._mesh: Mesh | None = None

    def mesh(self, progress: Progress = False) -> Mesh:
        self._mesh = self._mesh or self.dense.mesh(max_faces=MAX_FACES, progress=progress)
        return self._mesh

    def layer(self, form: str, drawing: MapDrawing) -> dict[str, np.ndarray]:
        """The attributes of the layer "dense" or "mesh"."""
        if form == "dense":
            return {"position": drawing.placed(self.points), "tint": self.colors}
        mesh = self.mesh()
        vertices = drawing.placed(mesh.vertices)
        return {
            "position": vertices,
            "tint": mesh.colors,
            "facing": np.rint(127.5 * (_normals(vertices, mesh.faces) + 1)).astype(np.uint8),
            "index": mesh.faces.astype(np.uint32).ravel(),
        }

    def count(self, form: str) -> str:
        if form == "mesh":
            return f"{len(self.mesh().faces):,} triangles"
        return map_notes.point_count(len(self.points), len(self.dense.points))

    def depth_picture(self, view: int, picture: np.ndarray, unit: str) -> tuple[np.ndarray, str]:
        """The view's `picture`, yellow where near, violet where far and dim where unmeasured; and
        words for it."""
        depth = self.dense.depth(view)
        known = depth[depth > 0]
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)[..., None].repeat(3, axis=2)
        painted = (_UNMEASURED_BRIGHTNESS * grey).astype(np.uint8)
        if not len(known):
            return painted, "no depth was measured"
        near, far = np.quantile(known, [0.01, 0.99])
        large = cv2.resize(depth, picture.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        measured = large > 0
        painted[measured] = palette.heat(np.log(far / large[measured]) / np.log(1.001 * far / near))
        ends = f"{map_notes.length(near, '', 3)} (yellow) to {map_notes.length(far, unit, 3)}"
        return painted, f"depth {ends}, measured in {len(known) / depth.size:.0%} of the picture"


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """For each vertex, the mean of its faces', by area."""
    a, b, c = vertices[faces.T]
    by_corner = np.cross(b - a, c - a).repeat(3, axis=0).T
    sums = np.column_stack([np.bincount(faces.ravel(), own, len(vertices)) for own in by_corner])
    return sums / np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-30)
