"""The `typecv` command."""

import argparse
import runpy
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import Field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args

from typecv_tk import doctor, motion_commands, samples
from typecv_tk.errors import DeviceError
from typecv_tk.io.archive import check_target
from typecv_tk.io.pages import check_page_target
from typecv_tk.runtime import init
from typecv_tk.runtime.backends import BACKENDS
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.mask_finding import with_masks
from typecv_tk.sfm.ingest.trims import with_trims
from typecv_tk.sfm.options import Options
from typecv_tk.sfm.reconstruction import Reconstruction, load, reconstruct_inputs
from typecv_tk.sfm.results.export import check_destination
from typecv_tk.sfm.spreading import connect
from typecv_tk.tutorials import open_lab

INCOMPLETE, REFUSED, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0, or 1 if a file was unreadable or no map came out, or 2 on an error."""
    parser = _parser()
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
        check_destination(arguments.output, [])
        _check_files(arguments)
        if arguments.command == "export":
            result = load(arguments.saved)
            _export(result, arguments)
            return _outcome(result, arguments)
        return _reconstruct(arguments)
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


def _reconstruct(arguments: argparse.Namespace) -> int:
    output, progress = arguments.output, not arguments.quiet
    inputs = find_inputs(samples.videos() if arguments.command == "demo" else arguments.inputs)
    inputs = with_masks(inputs, _masks(getattr(arguments, "masks", None)))
    inputs = with_trims(inputs, _trims(getattr(arguments, "trim", None)))
    settings = {f.name: getattr(arguments, f.name) for f in fields(Options) if f.name in arguments}
    options = Options().changed(settings, inputs)
    check_destination(output, inputs)

    with connect(arguments.scheduler) if arguments.scheduler else nullcontext() as client:
        result = reconstruct_inputs(inputs, options, progress, None, client)
    # The work is put in safety before anything is said of it.
    saved = None
    try:
        saved = arguments.save and result.save(arguments.save)
        _export(result, arguments)
    except (OSError, ValueError) as error:
        raise OSError(f"{error}; {_rescued(result, saved)}") from error
    finally:
        if not arguments.quiet:
            print(_summary(result))
    problems = [f"{s.label}: {problem}" for s in result.sources for problem in s.problems]
    for problem in problems:
        print(f"typecv: unreadable: {problem}", file=sys.stderr)
    return _outcome(result, arguments) or (INCOMPLETE if problems else 0)


def _masks(given: list[str] | Literal[False] | None) -> Any:
    """The `masks` of `reconstruct`, for what follows each --masks."""
    if not given:
        return given
    parts = [("", "", text) if _path(text).exists() else text.rpartition("=") for text in given]
    masks = {key: _mask(text) for key, _, text in parts}
    if len(masks) < len(given) or ("" in masks and len(masks) > 1):
        raise ValueError("give --masks once for all inputs, or as INPUT=MASK once for each")
    return masks.get("", masks)


def _mask(text: str) -> Any:
    script, is_function, name = text.rpartition(".py:")
    if not is_function:
        return text
    function = runpy.run_path(str(_path(f"{script}.py"))).get(name)
    if not callable(function):
        raise ValueError(f"{script}.py has no function named {name}")
    return function


def _trims(given: list[str] | None) -> Any:
    """The `trim` of `reconstruct`, for what follows each --trim."""
    trims = {}
    for text in given or ():
        key, _, span = text.rpartition("=")
        try:
            start, end = (float(part) if part else None for part in span.split(":"))
        except ValueError:
            raise ValueError(f"--trim {text}: give START:END in seconds, such as 2:14.5") from None
        trims[key] = start, end
    if len(trims) < len(given or ()) or ("" in trims and len(trims) > 1):
        raise ValueError("give --trim once for all videos, or as INPUT=START:END once for each")
    return trims.get("", trims)


def _export(result: Reconstruction, arguments: argparse.Namespace) -> None:
    if arguments.report:
        result.report(arguments.report)
    if result.maps:
        sources = getattr(arguments, "sources", None)
        result.export(
            arguments.output,
            sources=sources,
            undistort=arguments.undistort,
            progress=not arguments.quiet,
        )


def _outcome(result: Reconstruction, arguments: argparse.Namespace) -> int:
    if not result.maps:
        print(f"typecv: there is no map, so {arguments.output} is left as it was", file=sys.stderr)
        return INCOMPLETE
    if not arguments.quiet:
        print(f"written to {arguments.output}")
    return 0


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


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="typecv", description="Motion and 3D maps from videos.")
    parser.add_argument("--version", action="version", version=version("typecv-tk"))
    commands = parser.add_subparsers(dest="command", required=True)
    reconstruct = commands.add_parser("reconstruct", help="map videos, photos and folders")
    reconstruct.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a video, a photo, or a folder of either"
    )
    masks = reconstruct.add_mutually_exclusive_group()
    masks.add_argument(
        "--masks",
        action="append",
        metavar="[INPUT=]MASK",
        help="what to use of the pictures, where black is ignored: a folder of <image name>.png,"
        " one picture, or FILE.py:FUNCTION; for all inputs, or repeated for each",
    )
    masks.add_argument(
        "--no-masks",
        action="store_const",
        const=False,
        dest="masks",
        help="ignore a masks/ folder beside images/, and the alpha of photos",
    )
    reconstruct.add_argument(
        "--trim",
        action="append",
        metavar="[INPUT=]START:END",
        help="the seconds of a video to use, such as 2:14.5 or 2:; for all, or repeated for each",
    )
    export = commands.add_parser("export", help="export a saved result")
    export.add_argument("saved", metavar="FILE", help="a result saved by --save or result.save")
    export.add_argument("--sources", nargs="+", metavar="INPUT", help="where moved videos are now")
    for command in (reconstruct, export):
        command.add_argument(
            "-o",
            "--output",
            type=_path,
            required=True,
            metavar="OUT",
            help="the folder to export to",
        )
    demo = commands.add_parser("demo", help="map the built-in sample videos")
    demo.add_argument(
        "-o",
        "--output",
        type=_path,
        default=Path("typecv-demo"),
        metavar="OUT",
        help="the folder to export to (default: %(default)s)",
    )
    lab = commands.add_parser(
        "lab",
        help="open JupyterLab on a copy of the notebooks",
        epilog="Other options go to JupyterLab, such as --no-browser or --port 9000.",
    )
    lab.add_argument(
        "--folder", type=_path, default=Path("typecv-notebooks"), help="default: %(default)s"
    )
    commands.add_parser("doctor", help="check the backend, the device and the widgets")
    for command in (reconstruct, demo):
        command.add_argument("--save", type=_path, metavar="FILE", help="save the result as well")
        command.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to work on")
    for command in (reconstruct, demo, export, *motion_commands.add_parsers(commands)):
        command.add_argument(
            "--backend",
            choices=BACKENDS,
            help="where the kernels run (default: TYPECV_BACKEND, or auto)",
        )
        command.add_argument("-q", "--quiet", action="store_true", help="print only errors")
    for command in (reconstruct, demo, export):
        command.add_argument(
            "--undistort",
            action=argparse.BooleanOptionalAction,
            default=True,
            help="export pinhole pictures, or the pictures as taken with COLMAP's camera models",
        )
        command.add_argument(
            "--report", type=_path, metavar="FILE", help="write a report as one HTML page"
        )

    settings = reconstruct.add_argument_group("settings", "the keywords of tk.reconstruct")
    for setting in fields(Options):
        if setting.name != "camera":
            settings.add_argument(f"--{setting.name.replace('_', '-')}", **_argument(setting))
    return parser


def _argument(setting: Field[Any]) -> dict[str, Any]:
    kinds, text = get_args(setting.type) or (setting.type,), setting.metadata["meaning"]
    if setting.default is not None:
        text += f" (default: {setting.default})"
    how: dict[str, Any] = {"type": int if int in kinds else float, "metavar": "N"}
    if bool in kinds:
        how = {"action": argparse.BooleanOptionalAction}
    elif setting.metadata["choices"]:
        how = {"choices": setting.metadata["choices"]}
    return how | {"default": argparse.SUPPRESS, "help": text.replace("%", "%%")}
