"""`typecv track` and `typecv stabilize`."""

import argparse
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from typecv_tk.flow.points import track_points
from typecv_tk.flow.stabilization import stabilize
from typecv_tk.io.drafts import scratch_for
from typecv_tk.io.files import as_path, check_file
from typecv_tk.io.tables import read_points

_SETTINGS: dict[str, dict[str, tuple[type, str]]] = {
    "track": {
        "fps": (float, "the frame rate, in place of the file's times"),
        "window": (int, "the odd side of the patch around each point, in pixels"),
        "levels": (int, "of the pyramid; each one more doubles the fastest motion"),
        "max_residual": (float, "how much a patch may differ from its first appearance"),
        "search_px": (int, "how far from its expected place a lost point is looked for"),
    },
    "stabilize": {
        "reference": (int, "hold the view of this frame, counted from 0, in place of smoothing"),
        "smoothing_s": (float, "motion quicker than so many seconds is taken out"),
        "max_zoom": (float, "to hide the borders (default: 1.25, or 1 with a reference)"),
        "fps": (float, "the frame rate of a TIFF stack"),
    },
}
COMMANDS = tuple(_SETTINGS)


def add_parsers(commands: Any) -> list[argparse.ArgumentParser]:
    """Add both commands. The caller gives them `--backend` and `--quiet`."""
    track = _parser(commands, "track", track_points, "follow your points through a recording")
    track.add_argument(
        "--points",
        required=True,
        metavar="CSV",
        help="the columns x, y and, if wanted, name: pixels of the first frame",
    )
    track.add_argument("-o", "--output", required=True, metavar="CSV", help="the table to write")
    steady = _parser(commands, "stabilize", stabilize, "write a steadied copy of a recording")
    steady.add_argument(
        "-o", "--output", required=True, metavar="FILE", help=".mp4, .mov, .mkv or .tif"
    )
    return [track, steady]


def run(arguments: argparse.Namespace) -> int:
    """The exit status is 1 if nothing could be measured, and otherwise 0."""
    settings = {name: getattr(arguments, name) for name in _SETTINGS[arguments.command]}
    settings["progress"] = not arguments.quiet
    video, output = as_path("video", arguments.video), as_path("output", arguments.output)
    if arguments.command == "track":
        points_file = as_path("points", arguments.points)
        points, names = read_points(points_file)
        _check_output(output, [video, points_file])
        tracks = track_points(video, points, names=names, **settings)
        tracks.to_csv(output)
        measured, whole = tracks.ok, tracks.ok.all(axis=0).sum()
        summary = f"{whole} of {len(points)} points found in all {len(measured)} frames"
    else:
        measured = stabilize(video, output, **settings).measured
        summary = f"{measured.sum()} of {len(measured)} frames measured"
    if not arguments.quiet:
        print(f"{summary}\nwritten to {output}")
    if measured.sum() <= measured[0].sum() and len(measured) > 1:
        print("typecv: no motion could be measured from one frame to another", file=sys.stderr)
        return 1
    return 0


def _parser(commands: Any, name: str, call: Callable[..., object], text: str) -> Any:
    parser = commands.add_parser(name, help=text)
    parser.add_argument("video", metavar="VIDEO", help="a video or a TIFF stack")
    for setting, (kind, meaning) in _SETTINGS[name].items():
        default = inspect.signature(call).parameters[setting].default
        shown = meaning if default is None else f"{meaning} (default: {default})"
        flag = f"--{setting.replace('_', '-')}"
        parser.add_argument(flag, type=kind, default=default, metavar="N", help=shown)
    return parser


def _check_output(output: Path, inputs: list[Path]) -> None:
    """Before the work, so that none is lost."""
    for path in inputs:
        check_file(path)
        if output.exists() and output.samefile(path):
            raise ValueError(f"the output {output} is one of the inputs: give another path")
    if output.is_dir() or output.suffix.lower() not in (".csv", ".txt"):
        raise ValueError(f"the output {output} is no CSV file: give a name that ends in .csv")
    output.parent.mkdir(parents=True, exist_ok=True)
    with scratch_for(output):
        pass
