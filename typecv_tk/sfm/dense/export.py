"""Adds a dense map's files to an export."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from typecv_tk import lenses
from typecv_tk.io.image_names import image_name
from typecv_tk.io.output_folder import OutputFolder
from typecv_tk.io.ply import points_ply, write_mesh, write_points
from typecv_tk.progress import Reporter
from typecv_tk.sfm.dense.meshing import Mesh
from typecv_tk.sfm.dense.pinholes import Pinholes
from typecv_tk.sfm.dense.planes import pinhole_depths
from typecv_tk.sfm.ingest.keyframes import Frame
from typecv_tk.sfm.results.cutouts import FACES
from typecv_tk.sfm.results.export_names import distinct_stems
from typecv_tk.sfm.results.maps import Map


def picture_stems(maps: Sequence[Map], frames: Sequence[Frame], number: int) -> list[str]:
    """What an export calls each pinhole's picture, less its suffix."""
    views = [view for found in maps for view in found.views]
    faces = {v.id: list(FACES) if lenses.is_panorama(v.camera.lens) else [""] for v in views}
    stems = distinct_stems(
        {v.id: frames[v.id] for v in views}, faces, {v.id: v.source for v in views}
    )
    return [
        Path(image_name(stems[view.id], view.frame, face)).stem
        for view in maps[number].views
        for face in faces[view.id]
    ]


class DenseExport:
    """The sparse `points.ply` is written too: it tells which map a folder holds."""

    def __init__(self, folder: Path, number: int, sparse: Map, stems: Sequence[str]):
        self._folder, self._number, self._sparse = folder, number, sparse
        self._own = f"maps/{number}"
        self._depths = [f"{stem}.npy" for stem in stems]
        names = ["points.ply", *(f"depth/{name}" for name in (*self._depths, "cameras.json"))]
        self._names = [f"{self._own}/{name}" for name in (*names, "mesh.ply", "dense.ply")]

    def check(self) -> None:
        """Raise now, before any work, if the files would be refused."""
        self._check_map()
        OutputFolder(self._folder).check(self._names)

    def _check_map(self) -> None:
        written, points = OutputFolder(self._folder).written(), self._folder / self._names[0]
        ours = hashlib.sha256(points_ply(self._sparse.points, self._sparse.colors)).hexdigest()
        is_taken = points in written or self._folder / "record.json" in written
        if is_taken and written.get(points) != ours:
            raise FileExistsError(
                f"{self._folder} holds an export in which map {self._number} is another, or lies"
                " elsewhere: export this result there first, or choose another folder"
            )

    def write(
        self,
        cloud: tuple[np.ndarray, np.ndarray, np.ndarray],
        mesh: Mesh,
        pinholes: Pinholes,
        planes: Sequence[np.ndarray],
        reporter: Reporter,
    ) -> None:
        with (
            OutputFolder(self._folder).replacing(self._names, keep_rest=True) as draft,
            reporter.stage("export", len(planes) + 2) as advance,
        ):
            self._check_map()  # again, now that other writers wait
            own, cameras = draft / self._own, {}
            write_points(own / "points.ply", self._sparse.points, self._sparse.colors)
            write_points(own / "dense.ply", *cloud)
            advance(1)
            write_mesh(own / "mesh.ply", mesh.vertices, mesh.colors, mesh.faces)
            advance(1)
            for name, cells, camera, pose in zip(
                self._depths, planes, pinholes.cameras, pinholes.poses, strict=True
            ):
                np.save(own / "depth" / name, np.nan_to_num(pinhole_depths(cells, camera)))
                R, t = pose[:, :3].tolist(), pose[:, 3].tolist()
                cameras[name] = {"K": camera.K.tolist(), "R": R, "t": t}
                advance(1)
            (own / "depth/cameras.json").write_text(json.dumps(cameras) + "\n")
