"""The main job, and its result."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import Any, TypeAlias

from typecv_tk import checks
from typecv_tk.camera import Camera
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import init
from typecv_tk.sfm.ingest.inputs import (
    Input,
    find_inputs,
    with_distinct_labels,
    without_known_photos,
)
from typecv_tk.sfm.ingest.locating import locate
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results.export import export_maps
from typecv_tk.sfm.results.maps import Map, publish_map
from typecv_tk.sfm.results.pairs import Keyframe, Pair, list_keyframes, list_pairs, source_numbers
from typecv_tk.sfm.results.record import make_record
from typecv_tk.sfm.results.saving import read_saved, write_saved
from typecv_tk.sfm.results.sources import Source, describe_sources
from typecv_tk.sfm.spreading import spread_over
from typecv_tk.sfm.stages import Run, Stages, first_stage_affected

OnGrowth: TypeAlias = Callable[[Map], object] | None
Paths: TypeAlias = PathLike | Iterable[PathLike]


@result
class Reconstruction:
    """`sources` in the order given, `maps` largest first, every pair tried, and the run record."""

    sources: tuple[Source, ...]
    maps: tuple[Map, ...]
    graph: tuple[Pair, ...]
    record: dict[str, Any]
    _inputs: tuple[Input, ...] = field(repr=False)
    _stages: Stages = field(repr=False)

    @property
    def keyframes(self) -> tuple[Keyframe, ...]:
        """Those of all the sources, in order of id."""
        return tuple(sorted((k for s in self.sources for k in s.keyframes), key=lambda k: k.id))

    def rerun(
        self,
        *,
        progress: Progress = True,
        on_growth: OnGrowth = None,
        client: object = None,
        **settings: Any,
    ) -> "Reconstruction":
        """A new result with some settings changed. Only the stages that they affect run again.

        `masks` replaces all the masks, and every stage runs.
        """
        earlier, has_new_masks = self._stages, "masks" in settings
        inputs = with_masks(self._inputs, settings.pop("masks")) if has_new_masks else self._inputs
        options = earlier.options.changed(settings, inputs)
        if has_new_masks or first_stage_affected(earlier.options, options) == 0:
            locate(earlier.views.frames)

        def stages(run: Run) -> Stages:
            return run.all_stages() if has_new_masks else run.after(earlier)

        return reconstruct_inputs(inputs, options, progress, on_growth, client, stages)

    def add(
        self,
        inputs: Paths,
        *,
        keep: bool = False,
        masks: Any = None,
        focal_ratio: float | dict[PathLike, float] | None = None,
        camera: Camera | dict[PathLike, Camera] | None = None,
        lens: str | dict[PathLike, str] = "auto",
        shutter: str | dict[PathLike, str] = "auto",
        progress: Progress = True,
        on_growth: OnGrowth = None,
        client: object = None,
    ) -> "Reconstruction":
        """A new result with more inputs, which extend, join or leave alone the maps of this one.

        No finished work is done again, and the earlier files need not exist. With `keep`, the
        largest map's poses, points and cameras stay bit for bit, and the others move to it.
        `masks`, `focal_ratio`, `camera`, `lens` and `shutter` are for the new inputs.
        """
        keep, old = checks.flag("keep", keep), self._inputs
        new = without_known_photos(with_masks(find_inputs(inputs), masks, old), old)
        given = {"focal_ratio": focal_ratio, "camera": camera, "lens": lens, "shutter": shutter}
        options = self._stages.options.extended(old, new, given)

        def stages(run: Run) -> Stages:
            run.known, run.keep = self._stages, keep
            return run.all_stages()

        return reconstruct_inputs([*old, *new], options, progress, on_growth, client, stages)

    def with_map(self, number: int, moved: Map) -> "Reconstruction":
        """A new result in which map `number` is `moved`: its `transformed` or `scaled` copy.

        That is how a size or a position gets into an export or a saved file.
        """
        number = checks.integer("number", number, 0, len(self.maps) - 1)
        old = self.maps[number]
        if not isinstance(moved, Map) or moved.errors_px is not old.errors_px:
            raise ValueError(
                f"moved is no copy of map {number}: give its transformed() or scaled()"
            )
        stages = copy.copy(self._stages)
        stages.solutions = list(stages.solutions)
        scene = copy.deepcopy(moved.scene)
        stages.solutions[number] = replace(
            stages.solutions[number],
            poses=scene.poses,
            motions=scene.view_motions,
            points=scene.points,
        )
        maps = (*self.maps[:number], moved, *self.maps[number + 1 :])
        return replace(self, maps=maps, _stages=stages)

    def export(
        self,
        folder: PathLike,
        *,
        sources: Paths | None = None,
        undistort: bool = True,
        progress: Progress = True,
    ) -> Path:
        """Write undistorted `images/` and, for each map, a COLMAP model, a PLY, a
        `transforms.json` and TUM trajectories. Masks go with their images, in `masks/`.

        The images are centred pinholes with a global shutter: a fisheye's central part, a
        panorama's cube faces. With `undistort=False` they are as taken, under COLMAP's own models.
        `sources` are files or folders in which to find inputs that have moved, by their content.
        An earlier export is replaced. If any other file is in the way, this raises
        `FileExistsError` and changes nothing.
        """
        target, frames = as_path("folder", folder), self._stages.views.frames
        elsewhere = [] if sources is None else find_inputs(sources)
        with Reporter(progress) as reporter:
            export_maps(
                target,
                self.maps,
                frames,
                elsewhere,
                self.record,
                checks.flag("undistort", undistort),
                reporter,
            )
        return target

    def save(self, path: PathLike) -> Path:
        """Write one file that `tk.load` reads, whole or not at all. It needs no video."""
        target = as_path("path", path)
        write_saved(target, self._inputs, self._stages, self.record)
        return target

    def __repr__(self) -> str:
        width = max(len(source.label) for source in self.sources)
        rows = (f"  {source.label:{width}}  {source.tag}" for source in self.sources)
        return "\n".join([*self._map_lines(), *rows])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from typecv_tk.widgets.component_viewer import ComponentViewer

        return ComponentViewer(self)._repr_mimebundle_(**options) | {"text/plain": repr(self)}

    def _map_lines(self) -> list[str]:
        lines = []
        for number, m in enumerate(self.maps):
            lines.append(
                f"map {number}: {len(m.views)} views, {len(m.points):,} points,"
                f" mean error {m.mean_error_px:.2f} px, {m.verdict}"
            )
            lines += [f"  doubt ({doubt.kind}): {doubt.text}" for doubt in m.doubts]
        return lines or ["no map"]


def reconstruct(
    inputs: Paths,
    *,
    masks: Any = None,
    progress: Progress = True,
    on_growth: OnGrowth = None,
    client: object = None,
    **settings: Any,
) -> Reconstruction:
    """Build sparse 3D maps from videos, photos, and folders of either.

    The order and names of the inputs change nothing. Unrelated ones get maps of their own, and
    each source's `tag` and `detail` say what became of it. A missing file raises `InputError`; an
    unreadable one is tagged, unless none can be read.

    `masks` say which pixels to use; zero is ignored. Give a folder of `<image name>.png`, one
    picture (a path or an array), a function from an RGB frame to booleans, or a dict of those by
    input. A `masks/` folder beside `images/`, and a photo's alpha, count unless `masks=False`.

    `progress` is True for a bar, False, or a function of (stage, done, total); an exception
    from it cancels the run. `on_growth` is called with the growing `Map` after each round of
    mapping. A Dask `client` spreads the work over its cluster. The settings, with their defaults,
    are explained in docs/reconstruction.md:

    - keyframes: `sample_fps=4`, `analysis_edge=640` (photos 1600), `min_shift=0.04`,
      `min_gap_s=0.2`, `max_gap_s=0.5`, `max_keyframes_per_video=60`, `canonical=True`
    - cameras: `focal_ratio`, a calibrated `camera`, `lens="auto"` and `shutter="auto"`, each for
      all or in a dict by input; `shared_camera=False`
    - pairs: `retrieval="vlad"`, `temporal=3`, `k=10`, `reserve=3`, `expansion=False`,
      `max_features=4096` (photos 8192), `ratio=0.8`, `min_matches=30`, `max_error_px=2`,
      `min_edge_inliers=25`
    - maps: `growth="auto"`, `refine_tracks=True`, `min_component_views=5`, `min_pnp_inliers=12`,
      `min_video_share=0.5`, `seed=0`
    """
    found = with_masks(find_inputs(inputs), masks)
    return reconstruct_inputs(
        found, Options().changed(settings, found), progress, on_growth, client
    )


def load(path: PathLike) -> Reconstruction:
    """The result that `save` wrote. Raises `InputError` for a missing, damaged or newer file."""
    inputs, stages, record = read_saved(as_path("path", path))
    return Reconstruction(*_published(inputs, stages), record, inputs, stages)


def checked(result: object) -> Reconstruction:
    """The argument `result` of a public call."""
    if not isinstance(result, Reconstruction):
        raise ValueError(f"result is a {type(result).__name__}: give what tk.reconstruct returns")
    return result


def reconstruct_inputs(
    inputs: Sequence[Input],
    options: Options,
    progress: Progress,
    on_growth: OnGrowth = None,
    client: object = None,
    stages_of: Callable[[Run], Stages] = Run.all_stages,
) -> Reconstruction:
    """`reconstruct`, once the inputs are found and the settings checked."""
    if on_growth is not None and not callable(on_growth):
        raise ValueError(f"on_growth={on_growth!r}: give a function of a tk.Map")
    spread = spread_over(client)
    if not any(item.masks for item in inputs):
        inputs = with_masks(inputs, None)

    def grown(solution: Solution, stages: Stages) -> None:
        assert on_growth is not None
        numbers = source_numbers(run.inputs, stages.views)
        on_growth(publish_map(solution, stages.views.frames, numbers))

    with Reporter(progress) as reporter:
        init()
        run = Run(inputs, options, reporter, on_growth and grown, spread)
        stages, inputs = stages_of(run), run.inputs
        with reporter.stage("results", 1):
            sources, maps, graph = _published(inputs, stages)
    record = make_record(stages, sources, maps, reporter.seconds)
    return Reconstruction(sources, maps, graph, record, tuple(inputs), stages)


def _published(
    inputs: Sequence[Input], stages: Stages
) -> tuple[tuple[Source, ...], tuple[Map, ...], tuple[Pair, ...]]:
    numbers = source_numbers(inputs, stages.views)
    maps = tuple(publish_map(s, stages.views.frames, numbers) for s in stages.solutions)
    keyframes = list_keyframes(stages, numbers, [i.label for i in with_distinct_labels(inputs)])
    return describe_sources(inputs, stages, keyframes, maps), maps, list_pairs(stages, keyframes)
