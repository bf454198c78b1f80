"""The options of the `typecv` command, and the values that their text stands for."""

import argparse
import runpy
from collections.abc import Callable
from dataclasses import Field, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, get_args

from typecv_tk import checks, motion_commands
from typecv_tk.runtime.backends import BACKENDS
from typecv_tk.sfm.options import FUNCTIONS, Options
from typecv_tk.sfm.results.export import checked_frames


def _path(text: str) -> Path:
    return Path(text).expanduser()


def make_parser() -> argparse.ArgumentParser:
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
    reconstruct.add_argument(
        "--control-points",
        type=_path,
        metavar="FILE",
        help="OpenDroneMap's gcp_list.txt, to put the map in metres",
    )
    export = commands.add_parser("export", help="export a saved result, or a COLMAP model")
    locate = commands.add_parser("locate", help="tell where new photos were taken")
    for command in (export, locate):
        command.add_argument(
            "saved",
            type=_path,
            metavar="FILE",
            help="a result saved by --save or result.save, or the folder of a COLMAP model",
        )
        command.add_argument(
            "--images", type=_path, metavar="FOLDER", help="the pictures of a COLMAP model"
        )
    locate.add_argument("photos", nargs="+", type=_path, metavar="PHOTO")
    for name in ("features", "matcher"):
        locate.add_argument(
            f"--{name}",
            default=argparse.SUPPRESS,
            metavar="FILE.py:FUNCTION",
            help="the function that the result was made with, if it was your own",
        )
    export.add_argument(
        "--masks",
        action="append",
        metavar="[INPUT=]MASK",
        help="those of a COLMAP model; or for --frames, those that have moved or were a function",
    )
    export.add_argument("--sources", nargs="+", metavar="INPUT", help="where moved videos are now")
    export.add_argument(
        "--without", nargs="+", metavar="NAME", help="inputs or photos to drop from the maps"
    )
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
        command.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to work on")
    for command in (reconstruct, demo, export, locate, *motion_commands.add_parsers(commands)):
        command.add_argument(
            "--backend",
            choices=BACKENDS,
            help="where the kernels run (default: TYPECV_BACKEND, or auto)",
        )
        command.add_argument("-q", "--quiet", action="store_true", help="print only errors")
    for command in (reconstruct, demo, export):
        command.add_argument("--save", type=_path, metavar="FILE", help="save the result as well")
        command.add_argument(
            "--frames",
            type=partial(_converted, _frames),
            metavar="N|all",
            help="export about so many sharp frames, or all, and a camera at every frame"
            " (default: the keyframes)",
        )
        command.add_argument(
            "--dense", action="store_true", help="add a dense cloud, a mesh and depth maps"
        )
        command.add_argument(
            "--dense-edge",
            type=partial(_converted, _dense_edge),
            metavar="N",
            help="the long side of the pictures for --dense (default: by the backend)",
        )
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
    if setting.name in FUNCTIONS:
        how = {"metavar": "FILE.py:FUNCTION"}
    elif bool in kinds:
        how = {"action": argparse.BooleanOptionalAction}
    elif setting.metadata["choices"]:
        how = {"choices": setting.metadata["choices"]}
    return how | {"default": argparse.SUPPRESS, "help": text.replace("%", "%%")}


def masks_of(given: list[str] | Literal[False] | None) -> Any:
    """The `masks` of `reconstruct`, for what follows each --masks."""
    if not given:
        return given
    parts = [("", "", text) if _path(text).exists() else text.rpartition("=") for text in given]
    masks = {key: _mask(text) for key, _, text in parts}
    if len(masks) < len(given) or ("" in masks and len(masks) > 1):
        raise ValueError("give --masks once for all inputs, or as INPUT=MASK once for each")
    return masks.get("", masks)


def _mask(text: str) -> Any:
    return _function(text) if ".py:" in text else text


def _function(text: str) -> Callable[..., Any]:
    script, is_function, name = text.rpartition(".py:")
    if not is_function:
        raise ValueError(f"{text} names no function: give FILE.py:FUNCTION")
    function = runpy.run_path(str(_path(f"{script}.py"))).get(name)
    if not callable(function):
        raise ValueError(f"{script}.py has no function named {name}")
    return function


def settings_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `reconstruct` that were given."""
    given = {f.name: getattr(arguments, f.name) for f in fields(Options) if f.name in arguments}
    return given | {name: _function(given[name]) for name in FUNCTIONS if name in given}


def _converted(convert: Callable[[str], Any], text: str) -> Any:
    """So that a bad value is refused before any work, with our reason."""
    try:
        return convert(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _frames(text: str) -> int | str:
    return checked_frames(int(text) if text.isdecimal() else text) or "all"


def _dense_edge(text: str) -> int:
    from typecv_tk.sfm.dense.making import MAX_EDGE, MIN_EDGE  # slow to import

    return checks.integer("edge", int(text), MIN_EDGE, MAX_EDGE)


def trims_of(given: list[str] | None) -> Any:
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
