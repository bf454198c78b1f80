"""The main job, and its result."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any, TypeAlias

from typecv_tk.io.files import PathLike, as_path
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import init
from typecv_tk.sfm.export import export_maps
from typecv_tk.sfm.graph import Keyframe, Pair, list_keyframes, list_pairs
from typecv_tk.sfm.inputs import Input, find_inputs
from typecv_tk.sfm.maps import Map, publish_map
from typecv_tk.sfm.model import Model
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.record import make_record
from typecv_tk.sfm.sources import Source, describe_sources
from typecv_tk.sfm.stages import Stages
from typecv_tk.sfm.views import Views

OnGrowth: TypeAlias = Callable[[Map], object] | None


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
        self, *, progress: Progress = True, on_growth: OnGrowth = None, **settings: Any
    ) -> "Reconstruction":
        """A new result with some settings changed. Only the stages that they affect run again."""
        options = self._stages.options.changed(settings, self._inputs)
        return reconstruct_inputs(self._inputs, options, progress, on_growth, self._stages)

    def export(self, folder: PathLike, *, progress: Progress = True) -> Path:
        """Write undistorted `images/`, a COLMAP model and a PLY for each map, and `record.json`.

        An earlier export there is replaced. If any other file is in the way, this raises
        `FileExistsError` and changes nothing.
        """
        target = as_path("folder", folder)
        with Reporter(progress) as reporter:
            export_maps(target, self.maps, self._inputs, self._stages.views, self.record, reporter)
        return target

    def __repr__(self) -> str:
        width = max(len(source.label) for source in self.sources)
        rows = (f"  {source.label:{width}}  {source.tag}" for source in self.sources)
        return "\n".join([*self._map_lines(), *rows])

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from typecv_tk.widgets.component_viewer import ComponentViewer

        return ComponentViewer(self)._repr_mimebundle_(**options) | {"text/plain": repr(self)}

    def _map_lines(self) -> list[str]:
        return [
            f"map {number}: {len(m.views)} views, {len(m.points):,} points,"
            f" mean error {m.mean_error_px:.2f} px"
            for number, m in enumerate(self.maps)
        ] or ["no map"]


def reconstruct(
    inputs: PathLike | Iterable[PathLike],
    *,
    progress: Progress = True,
    on_growth: OnGrowth = None,
    **settings: Any,
) -> Reconstruction:
    """Build sparse 3D maps from videos, photos, and folders of either.

    The order and names of the inputs change nothing. Unrelated ones get maps of their own, and
    each source's `tag` and `detail` say what became of it. A missing file raises `InputError`; an
    unreadable one is tagged, unless none can be read.

    `progress` is True for a bar, False, or a function of (stage, done, total); an exception
    from it cancels the run. `on_growth` is called with the growing `Map` after each round of
    mapping. The settings, with their defaults, are explained in docs/reconstruction.md:

    - keyframes: `sample_fps=4`, `analysis_edge=640` (photos 1600), `min_shift=0.04`,
      `min_gap_s=0.2`, `max_gap_s=0.5`, `max_keyframes_per_video=60`
    - cameras: `focal_ratio` or a calibrated `camera`, each for all or in a dict by input;
      `shared_camera=False`
    - pairs: `retrieval="words"`, `temporal=3`, `k=10`, `reserve=3`, `max_features=4096` (photos
      8192), `ratio=0.8`, `min_matches=30`, `max_error_px=2`, `min_edge_inliers=25`
    - maps: `min_component_views=5`, `min_pnp_inliers=12`, `min_video_share=0.5`, `seed=0`
    """
    found = find_inputs(inputs)
    return reconstruct_inputs(found, Options().changed(settings, found), progress, on_growth)


def reconstruct_inputs(
    inputs: Sequence[Input],
    options: Options,
    progress: Progress,
    on_growth: OnGrowth = None,
    earlier: Stages | None = None,
) -> Reconstruction:
    """`reconstruct`, once the inputs are found and the settings checked."""
    if on_growth is not None and not callable(on_growth):
        raise ValueError(f"on_growth={on_growth!r}: give a function of a tk.Map")
    # Of equal inputs, the first is the source and the rest are duplicates.
    numbers = {item.id: number for number, item in reversed(list(enumerate(inputs)))}

    def grown(model: Model, views: Views) -> None:
        if on_growth and model.has_point.any():
            on_growth(publish_map(model, views, numbers))

    with Reporter(progress) as reporter:
        init()
        stages = Stages(inputs, options, reporter, grown, earlier)
        with reporter.stage("results", 1):
            keyframes = list_keyframes(stages, numbers)
            sources = describe_sources(inputs, stages, keyframes)
            maps = tuple(publish_map(model, stages.views, numbers) for model in stages.models)
            graph = list_pairs(stages, keyframes)
    record = make_record(stages, sources, maps, reporter.seconds)
    return Reconstruction(sources, maps, graph, record, tuple(inputs), stages)
