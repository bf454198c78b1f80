"""A dense map, as users see it."""

from collections.abc import Sequence
from dataclasses import field
from pathlib import Path

import numpy as np

from typecv_tk import checks
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.sfm.dense.export import DenseExport
from typecv_tk.sfm.dense.meshing import MAX_FACES, MIN_FACES, Cloud, Mesh, mesh_of
from typecv_tk.sfm.dense.pinholes import Pinholes, shrunk
from typecv_tk.sfm.dense.planes import view_depths
from typecv_tk.sfm.results.maps import Map, View


@result
class Dense:
    """Points (P, 3) with RGB `colors` and unit `normals`, in the world of map number `map`.

    Normals point out of the surface. `edge` is the long side of the pictures that were matched.
    """

    map: int
    edge: int
    points: np.ndarray
    colors: np.ndarray = field(repr=False)
    normals: np.ndarray = field(repr=False)
    _sparse: Map = field(repr=False)
    _pinholes: Pinholes = field(repr=False)
    _planes: Sequence[np.ndarray] = field(repr=False)
    _widths: np.ndarray = field(repr=False)
    _stems: Sequence[str] = field(repr=False)

    @property
    def views(self) -> tuple[View, ...]:
        """Those of the map."""
        return self._sparse.views

    def depth(self, view: View | int) -> np.ndarray:
        """The depth (H, W) at each pixel of a view's picture, shrunk to `edge`; NaN if unmeasured.

        Give one of `views`, or its index. Depth is along z for a pinhole, and along the ray for a
        fisheye or a panorama, in the map's units.
        """
        number, pinholes = self._index(view), self._pinholes
        cutouts = zip(pinholes.of_view(number), pinholes.undistortion.cutouts[number], strict=True)
        parts = [(self._planes[n], pinholes.cameras[n], cutout.R) for n, cutout in cutouts]
        camera = shrunk(self.views[number].camera, self.edge)
        return view_depths(camera, self._sparse.scene.view_motions[number], parts)

    def mesh(self, *, max_faces: int = MAX_FACES, progress: Progress = True) -> Mesh:
        """The surface through the points, open where nothing was seen.

        It is about as fine as the cloud, unless that takes more than `max_faces` triangles.
        """
        max_faces = checks.integer("max_faces", max_faces, MIN_FACES)
        cloud = Cloud(self.points, self.colors, self.normals, self._widths)
        with Reporter(progress) as reporter:
            return mesh_of(cloud, max_faces, reporter)

    def export(
        self, folder: PathLike, *, max_faces: int = MAX_FACES, progress: Progress = True
    ) -> Path:
        """Add `dense.ply`, `mesh.ply` and `depth/` to `maps/N/` of an export, or of a new folder.

        All of them arrive or none. Raises `FileExistsError` if the folder holds an export of
        another map, or a file of yours is in the way.
        """
        target = as_path("folder", folder)
        export = DenseExport(target, self.map, self._sparse, self._stems)
        export.check()
        mesh = self.mesh(max_faces=max_faces, progress=progress)
        with Reporter(progress) as reporter:
            cloud = self.points, self.colors, self.normals
            export.write(cloud, mesh, self._pinholes, self._planes, reporter)
        return target

    def _index(self, view: View | int) -> int:
        if not isinstance(view, View):
            return checks.integer("view", view, 0, len(self.views) - 1)
        for number, own in enumerate(self.views):
            if (own.id, own.name, own.frame) == (view.id, view.name, view.frame):
                return number
        raise ValueError(f"view {view.id} ({view.name}) is not in map {self.map}: give one that is")
