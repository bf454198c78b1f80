"""The `typecv` command."""

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from typecv_tk import doctor, motion_commands, samples
from typecv_tk.cli_options import make_parser, masks_of, settings_of, trims_of
from typecv_tk.errors import DeviceError, GeometryEstimationError, InputError
from typecv_tk.io.archive import check_target
from typecv_tk.io.pages import check_page_target
from typecv_tk.runtime import init
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.locating import check_spared
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.survey import read_survey
from typecv_tk.sfm.ingest.trims import with_trims
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Reconstruction, load, read_colmap, reconstruct_inputs
from typecv_tk.sfm.results.export import check_destination
from typecv_tk.sfm.spreading import connect
from typecv_tk.tutorials import open_lab

INCOMPLETE, REFUSED, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0, or 1 if a file was unreadable or a part came to nothing, or 2 on an error."""
    parser = make_parser()
    arguments, others = parser.parse_known_args(argv)
    if others and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(others)}")
    try:
        if arguments.command == "lab":
            open_lab(arguments.folder, others)
            return 0
        if arguments.command == "doctor":
            return doctor.main()
        init(arguments.backend)
        if arguments.command in motion_commands.COMMANDS:
            return motion_commands.run(arguments)
        if arguments.command == "locate":
            return _locate(arguments)
        check_destination(arguments.output, [])
        _check_files(arguments)
        if arguments.command == "export":
            return _export_again(arguments)
        with connect(arguments.scheduler) if arguments.scheduler else nullcontext() as client:
            return _reconstruct(arguments, client)
    except (ValueError, OSError, DeviceError) as error:
        print(f"typecv: {error}", file=sys.stderr)
        return REFUSED
    except KeyboardInterrupt:
        print("typecv: interrupted", file=sys.stderr)
        return INTERRUPTED


def _check_files(arguments: argparse.Namespace) -> None:
    """Refuse a file that could not be written before the work, not after it."""
    for name, check in (("save", check_target), ("report", check_page_target)):
        if file := getattr(arguments, name, None):
            if file.parent == arguments.output:
                arguments.output.mkdir(parents=True, exist_ok=True)
            check(file)


def _opened(arguments: argparse.Namespace) -> Reconstruction:
    if arguments.saved.is_dir():
        masks, progress = masks_of(getattr(arguments, "masks", None)), not arguments.quiet
        return read_colmap(arguments.saved, arguments.images, masks=masks, progress=progress)
    if arguments.images:
        raise ValueError("--images is for a COLMAP model: give a saved result --sources")
    return load(arguments.saved)


def _locate(arguments: argparse.Namespace) -> int:
    """A line of JSON for each photo that fits a map."""
    result, functions, status = _opened(arguments), settings_of(arguments), 0
    for photo in arguments.photos:
        try:
            found = result.locate(photo, **functions)
        except (GeometryEstimationError, InputError) as error:
            print(f"typecv: {photo.name}: {error}", file=sys.stderr)
            status = INCOMPLETE
            continue
        pose = {name: getattr(found.pose, name).tolist() for name in ("center", "R", "t")}
        facts = {"photo": str(photo), "map": found.map, "inliers": found.inliers}
        print(json.dumps(facts | pose | {"camera": asdict(found.camera)}))
    return status


def _export_again(arguments: argparse.Namespace) -> int:
    result = _opened(arguments)
    if arguments.without:
        result = result.without(arguments.without, progress=not arguments.quiet)
    if arguments.save:
        result.save(arguments.save)
    masks = None if arguments.saved.is_dir() else masks_of(arguments.masks)
    problems = _export(result, arguments, masks=masks)
    return _outcome(result, arguments, problems)


def _reconstruct(arguments: argparse.Namespace, client: object) -> int:
    output, progress = arguments.output, not arguments.quiet
    inputs = find_inputs(samples.videos() if arguments.command == "demo" else arguments.inputs)
    inputs = with_masks(inputs, masks_of(getattr(arguments, "masks", None)))
    inputs = with_trims(inputs, trims_of(getattr(arguments, "trim", None)))
    options = Options().changed(settings_of(arguments), inputs)
    survey = read_survey(getattr(arguments, "control_points", None), inputs)
    check_destination(output, inputs)
    check_spared(inputs, output)

    result = reconstruct_inputs(inputs, options, progress, None, client, survey=survey)
    # The work is put in safety before anything is said of it.
    saved = None
    try:
        saved = arguments.save and result.save(arguments.save)
        problems = _export(result, arguments, client)
    except (OSError, ValueError) as error:
        raise OSError(f"{error}; {_rescued(result, saved)}") from error
    finally:
        if not arguments.quiet:
            print(_summary(result))
    unread = [f"unreadable: {s.label}: {fault}" for s in result.sources for fault in s.problems]
    return _outcome(result, arguments, unread + problems)


def _export(
    result: Reconstruction, arguments: argparse.Namespace, client: object = None, masks: Any = None
) -> list[str]:
    """Gives the reason for each map that could not be made dense."""
    if arguments.report:
        result.report(arguments.report)
    if not result.maps:
        return []
    output, progress, problems = arguments.output, not arguments.quiet, []
    sources = getattr(arguments, "sources", None)
    result.export(
        output,
        frames=arguments.frames,
        sources=sources,
        masks=masks,
        undistort=arguments.undistort,
        progress=progress,
    )
    for number in range(len(result.maps) if arguments.dense or arguments.dense_edge else 0):
        try:
            dense = result.dense(
                number, arguments.dense_edge, sources=sources, progress=progress, client=client
            )
        except GeometryEstimationError as error:
            problems.append(str(error))
            continue
        dense.export(output, progress=progress)
        if progress:
            print(f"map {number}: {len(dense.points):,} dense points, at {dense.edge} px")
    return problems


def _outcome(result: Reconstruction, arguments: argparse.Namespace, problems: list[str]) -> int:
    for problem in problems:
        print(f"typecv: {problem}", file=sys.stderr)
    if not result.maps:
        print(f"typecv: there is no map, so {arguments.output} is left as it was", file=sys.stderr)
        return INCOMPLETE
    if not arguments.quiet:
        print(f"written to {arguments.output}")
    return INCOMPLETE if problems else 0


def _rescued(result: Reconstruction, saved: Path | None) -> str:
    """Says where a result that could not be written is, once it is saved on some disk with room."""
    for parent in (None, Path.home()):
        with suppress(OSError):
            saved = saved or result.save(
                Path(tempfile.mkdtemp(prefix="typecv-", dir=parent), "maps.typecv")
            )
            return f"the maps are not lost: typecv export {shlex.quote(str(saved))} -o OUT"
    return "nor was there room to save the maps elsewhere"


def _summary(result: Reconstruction) -> str:
    """The summary, then the detail of each source that is incomplete or has no company."""
    notes = [
        f"{source.label}: {source.detail}"
        for source in result.sources
        if source.keyframes
        and not (source.tag.startswith("component") and all(k.registered for k in source.keyframes))
    ]
    return "\n".join([repr(result), *notes])
