"""The main job, and its result."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from typecv_tk import checks
from typecv_tk.camera import Camera
from typecv_tk.io.files import PathLike, as_path
from typecv_tk.io.pages import write_page
from typecv_tk.progress import Progress, Reporter
from typecv_tk.results import result
from typecv_tk.runtime import init
from typecv_tk.scene import Scene
from typecv_tk.sfm.ingest.inputs import (
    Input,
    find_inputs,
    with_distinct_labels,
    without_known_photos,
)
from typecv_tk.sfm.ingest.locating import check_spared, locate
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.survey import Survey, read_survey
from typecv_tk.sfm.ingest.trims import with_trims
from typecv_tk.sfm.mapping.solution import Solution
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.results.confinement import with_confinement
from typecv_tk.sfm.results.dropping import stages_without, with_dropped
from typecv_tk.sfm.results.export import export_result
from typecv_tk.sfm.results.importing import import_models
from typecv_tk.sfm.results.maps import Map, publish_map
from typecv_tk.sfm.results.misfit import with_misfit
from typecv_tk.sfm.results.pairs import Keyframe, Pair, list_keyframes, list_pairs, source_numbers
from typecv_tk.sfm.results.record import make_record
from typecv_tk.sfm.results.replacing import with_moved, with_scene
from typecv_tk.sfm.results.saving import read_saved, write_saved
from typecv_tk.sfm.results.sources import Source, describe_sources
from typecv_tk.sfm.running import Run, first_stage_affected
from typecv_tk.sfm.spreading import spread_over
from typecv_tk.sfm.stages import Stages

# These take a while to import, so each waits until its method is called.
if TYPE_CHECKING:
    from typecv_tk.sfm.dense.cloud import Dense
    from typecv_tk.sfm.posing.locating import Location
    from typecv_tk.sfm.posing.paths import Trajectory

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

        `masks` and `trim` replace all the masks or trims, and every stage runs. `control_points`
        replaces the list, and None removes it. `gps=True` reads the logs again and places every
        map anew. A function given as `features`, `matcher` or `pairs` always runs, and None goes
        back to ours.
        """
        earlier, inputs = self._stages, list(self._inputs)
        has_new_pixels = "masks" in settings or "trim" in settings
        if "masks" in settings:
            inputs = with_masks(inputs, settings.pop("masks"))
        if "trim" in settings:
            inputs = with_trims(inputs, settings.pop("trim"))
        survey = earlier.survey
        if "control_points" in settings:
            survey = read_survey(settings.pop("control_points"), inputs)
        options = earlier.options.changed(settings, inputs)
        if has_new_pixels or first_stage_affected(earlier.options, options) == 0:
            locate(earlier.views.frames)

        def stages(run: Run) -> Stages:
            if has_new_pixels:
                return run.all_stages(earlier)
            return run.after(earlier, reads_logs="gps" in settings and options.gps)

        return reconstruct_inputs(inputs, options, progress, on_growth, client, stages, survey)

    def add(
        self,
        inputs: Paths,
        *,
        keep: bool = False,
        masks: Any = None,
        trim: Any = None,
        focal_ratio: float | dict[PathLike, float] | None = None,
        camera: Camera | dict[PathLike, Camera] | None = None,
        lens: str | dict[PathLike, str] = "auto",
        shutter: str | dict[PathLike, str] = "auto",
        features: Callable[..., Any] | None = None,
        matcher: Callable[..., Any] | None = None,
        pairs: Callable[..., Any] | None = None,
        progress: Progress = True,
        on_growth: OnGrowth = None,
        client: object = None,
    ) -> "Reconstruction":
        """A new result with more inputs, which extend, join or leave alone the maps of this one.

        No finished work is done again, and the earlier files need not exist. With `keep`, the
        largest map's poses, points and cameras stay bit for bit, and the others move to it.
        `masks`, `trim`, `focal_ratio`, `camera`, `lens` and `shutter` are for the new inputs.
        `features`, `matcher` and `pairs` stay those of this result; a loaded one needs them again.
        """
        keep, old = checks.flag("keep", keep), self._inputs
        new = with_trims(with_masks(find_inputs(inputs), masks, old), trim)
        given = {"focal_ratio": focal_ratio, "camera": camera, "lens": lens, "shutter": shutter}
        functions = {"features": features, "matcher": matcher, "pairs": pairs}
        return add_inputs(self, new, given, keep, progress, on_growth, client, functions)

    def without(self, sources_or_views: Any, *, progress: Progress = True) -> "Reconstruction":
        """A new result, adjusted without some sources, views or keyframes: one, or several.

        A path or a name stands for an input or a photo. Maps keep their worlds, and one that falls
        apart is split. What is dropped stays out through `save`, `add` and `rerun`.
        """
        dropped = with_dropped(sources_or_views, self._inputs, self.sources, self._stages)
        with Reporter(progress) as reporter:
            init()
            stages = stages_without(self._stages, dropped, reporter)
            return _finished(self._inputs, stages, reporter)

    def with_map(self, number: int, moved: Map | Scene) -> "Reconstruction":
        """A new result in which map `number` is `moved`: its `transformed` or `scaled` copy, or a
        `Scene` of its views, as `bundle_adjust` returns it.

        That is how a size, a position or an adjustment gets into an export or a saved file.
        """
        number = checks.integer("number", number, 0, len(self.maps) - 1)
        if isinstance(moved, Scene):
            stages = with_scene(self._stages, number, self.maps[number], moved)
            with Reporter(False) as reporter:
                return _finished(self._inputs, stages, reporter)
        stages = with_moved(self._stages, number, self.maps[number], moved)
        maps = (*self.maps[:number], moved, *self.maps[number + 1 :])
        sources = describe_sources(self._inputs, stages, self.keyframes, maps)
        return replace(self, sources=sources, maps=maps, _stages=stages)

    def trajectories(
        self, *, sources: Paths | None = None, masks: Any = None, progress: Progress = True
    ) -> "tuple[Trajectory, ...]":
        """A pose for every frame, for each video and each map that it feeds.

        A frame that cannot be placed is not `ok`. The videos are read again: `sources` finds those
        that have moved, and `masks` gives theirs again, if they have moved or were not saved.
        """
        from typecv_tk.sfm.posing.trajectories import trajectories_of

        given = self.maps, self._inputs, self._stages
        return trajectories_of(*given, sources=sources, masks=masks, progress=progress)

    def locate(
        self,
        image: ArrayLike | PathLike,
        camera: Camera | None = None,
        *,
        features: Callable[..., Any] | None = None,
        matcher: Callable[..., Any] | None = None,
    ) -> "Location":
        """Where a new picture, or the photo in a file, was taken. Nothing changes.

        Without a `camera`, its lens is found too. Raises `GeometryEstimationError` if it fits no
        map. A loaded result needs its own `features` and `matcher` again, if it had any.
        """
        from typecv_tk.sfm.posing.locating import locate_picture

        given = self.maps, self._stages, image, camera
        return locate_picture(*given, features=features, matcher=matcher)

    def dense(
        self,
        map: int = 0,
        edge: int | None = None,
        *,
        sources: Paths | None = None,
        progress: Progress = True,
        client: object = None,
    ) -> "Dense":
        """A dense cloud of one map, with depth maps and a mesh, by multi-view stereo.

        `edge` is the long side at which pictures are matched; None suits it to the backend. The
        files are read again, and `sources` finds those that have moved. Raises
        `GeometryEstimationError` if the map has too little parallax.
        """
        from typecv_tk.sfm.dense.making import make_dense

        given = self.maps, self._stages.views.frames, map, edge
        return make_dense(*given, sources=sources, progress=progress, client=client)

    def export(
        self,
        folder: PathLike,
        *,
        frames: int | Literal["all"] | None = None,
        sources: Paths | None = None,
        masks: Any = None,
        undistort: bool = True,
        progress: Progress = True,
    ) -> Path:
        """Write pictures, COLMAP models, PLYs, `transforms.json`, trajectories and `scene.glb`.

        By default they hold the keyframes. `frames=300` writes about so many frames, sharp and
        evenly spread, and "all" every one; the trajectories and the scene then have a camera at
        every frame. `sources` and `masks` are as for `trajectories`. `undistort=False` writes the
        pictures as they were taken. It replaces an earlier export, and no other file.
        """
        check_spared(self._inputs, as_path("folder", folder))
        return export_result(
            self.maps, self._inputs, self._stages, self.record, folder,
            frames=frames, sources=sources, masks=masks, undistort=undistort, progress=progress,
        )  # fmt: skip

    def save(self, path: PathLike) -> Path:
        """Write one file that `tk.load` reads, whole or not at all. It needs no video."""
        target = as_path("path", path)
        write_saved(target, self._inputs, self._stages, self.record)
        return target

    def report(self, path: PathLike) -> Path:
        """Write one offline HTML page: the verdict, the map, each source and view, coverage,
        residuals over the image, and what was left out and why."""
        from typecv_tk.widgets.report import report_page

        target = as_path("path", path)
        write_page(target, report_page(self))
        return target

    def __repr__(self) -> str:
        width = max(len(source.label) for source in self.sources)
        rows = (f"  {source.label:{width}}  {source.tag}" for source in self.sources)
        return "\n".join([*self._map_lines(), *rows])

    def _ipython_display_(self) -> None:
        from typecv_tk.widgets.component_viewer import ComponentViewer

        ComponentViewer(self)._ipython_display_()

    def _map_lines(self) -> list[str]:
        lines = []
        for number, m in enumerate(self.maps):
            lines.append(
                f"map {number}: {len(m.views)} views, {len(m.points):,} points,"
                f" mean error {m.mean_error_px:.2f} px, {m.verdict}"
            )
            lines += [f"  {m.detail}"] * bool(m.detail)
            lines += [f"  doubt ({doubt.kind}): {doubt.text}" for doubt in m.doubts]
        return lines or ["no map"]


def reconstruct(
    inputs: Paths,
    *,
    masks: Any = None,
    trim: Any = None,
    control_points: PathLike | None = None,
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

    `trim` is the (start, end) of a video to use, in seconds from its first frame, for all videos or
    in a dict by input. Either may be None. Frame numbers and times stay the video's own.

    A map is in metres, east, north and up, if `control_points` (OpenDroneMap's gcp_list.txt) or
    else its GPS fixes can place it; `gps=False` ignores the fixes (docs/position-and-scale.md).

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
    - functions of your own (docs/other-tools.md): `features(grey)` gives points and descriptors,
      `matcher(a, b)` pairs of their indices, and `pairs(keyframes)` the pairs to match
    - maps: `growth="auto"`, `refine_tracks=True`, `min_component_views=5`, `min_pnp_inliers=12`,
      `min_video_share=0.5`, `seed=0`
    """
    found = with_trims(with_masks(find_inputs(inputs), masks), trim)
    options, survey = Options().changed(settings, found), read_survey(control_points, found)
    return reconstruct_inputs(found, options, progress, on_growth, client, survey=survey)


def load(path: PathLike) -> Reconstruction:
    """The result that `save` wrote. Raises `InputError` for a missing, damaged or newer file."""
    inputs, stages, record = read_saved(as_path("path", path))
    return Reconstruction(*_published(inputs, stages), record, inputs, stages)


def read_colmap(
    model: PathLike, images: PathLike | None = None, *, masks: Any = None, progress: Progress = True
) -> Reconstruction:
    """A result with the poses, lenses and points of a COLMAP model, in the model's own world.

    `model` is a folder of binary or text files, or holds such folders as `0`, `1`, ... or under
    `sparse`: each becomes a map. `images` is the folder of its pictures, by default `images` beside
    `sparse`. Raises `InputError` for what is missing or damaged, and for a lens that we lack.
    """
    paths = as_path("model", model), None if images is None else as_path("images", images)
    with Reporter(progress) as reporter:
        init()
        inputs, stages = import_models(*paths, masks, reporter)
        return _finished(inputs, stages, reporter)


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
    survey: Survey | None = None,
) -> Reconstruction:
    """`reconstruct`, once the inputs are found and the settings checked."""
    if on_growth is not None and not callable(on_growth):
        raise ValueError(f"on_growth={on_growth!r}: give a function of a tk.Map")
    spread = spread_over(client)
    for own in options.own_functions:
        spread.check_travels(own.name, own)
    if not any(item.masks for item in inputs):
        inputs = with_masks(inputs, None)

    def grown(solution: Solution, stages: Stages) -> None:
        assert on_growth is not None
        numbers = source_numbers(run.inputs, stages.views)
        on_growth(publish_map(solution, stages.views.frames, numbers))

    with Reporter(progress) as reporter:
        init()
        run = Run(inputs, options, reporter, on_growth and grown, spread, survey=survey)
        stages = stages_of(run)
        return _finished(run.inputs, stages, reporter)


def add_inputs(
    earlier: Reconstruction,
    new: Sequence[Input],
    by_input: Mapping[str, Any],
    keep: bool,
    progress: Progress,
    on_growth: OnGrowth = None,
    client: object = None,
    functions: Mapping[str, Any] | None = None,
) -> Reconstruction:
    """`add`, once the inputs are found. `by_input` has the settings for the new ones."""
    old = earlier._inputs
    new = without_known_photos(new, old)
    options = earlier._stages.options.extended(old, new, by_input).with_functions(functions or {})

    def stages(run: Run) -> Stages:
        run.known, run.keep = earlier._stages, keep
        return run.all_stages(earlier._stages)

    survey = earlier._stages.survey and earlier._stages.survey.among(new)
    return reconstruct_inputs([*old, *new], options, progress, on_growth, client, stages, survey)


def _finished(inputs: Sequence[Input], stages: Stages, reporter: Reporter) -> Reconstruction:
    with reporter.stage("results", 1):
        sources, maps, graph = _published(inputs, stages)
    record = make_record(stages, sources, maps, reporter.seconds)
    return Reconstruction(sources, maps, graph, record, tuple(inputs), stages)


def _published(
    inputs: Sequence[Input], stages: Stages
) -> tuple[tuple[Source, ...], tuple[Map, ...], tuple[Pair, ...]]:
    numbers = source_numbers(inputs, stages.views)

    def published(solution: Solution) -> Map:
        found = publish_map(solution, stages.views.frames, numbers)
        found = with_misfit(found, solution, stages.options.max_error_px)
        return with_confinement(found, stages.moved)

    maps = tuple(map(published, stages.solutions))
    keyframes = list_keyframes(stages, numbers, [i.label for i in with_distinct_labels(inputs)])
    return describe_sources(inputs, stages, keyframes, maps), maps, list_pairs(stages, keyframes)
