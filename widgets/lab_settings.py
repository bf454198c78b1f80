"""The lab's controls for the settings of a reconstruction, in plain words."""

from collections.abc import Iterator
from dataclasses import fields

import ipywidgets

from typecv_tk.features.retrieval import METHODS
from typecv_tk.sfm.options import Options
from typecv_tk.widgets.parts import Toolbar, reveal

_EVERYDAY = ("max_features", "max_keyframes_per_video", "gps", "control_points")
# Label, least and most.
_SLIDERS = {
    "max_keyframes_per_video": ("Frames from each video", 2, 200),
    "k": ("Similar frames to compare", 0, 50),
    "min_edge_inliers": ("Matches needed to link frames", 6, 200),
    "min_pnp_inliers": ("Points needed to place a frame", 4, 100),
}
_FEATURE_COUNTS = {512, 1024, 2048, 4096, 8192}


def setting_controls() -> Iterator[tuple[str, ipywidgets.Widget]]:
    controls = {
        "max_features": ipywidgets.Dropdown(description="Points in a frame"),
        **{
            name: ipywidgets.IntSlider(
                least, least, most, description=label, continuous_update=False
            )
            for name, (label, least, most) in _SLIDERS.items()
        },
        "retrieval": ipywidgets.Dropdown(options=METHODS, description="How to find similar frames"),
        "gps": ipywidgets.Checkbox(description="Use GPS", indent=False),
        "control_points": ipywidgets.Text(
            description="Control points", placeholder="gcp_list.txt", continuous_update=False
        ),
    }
    meanings = {field.name: field.metadata["meaning"] for field in fields(Options)}
    meanings["control_points"] = "the path of OpenDroneMap's list of surveyed points"
    for name, control in controls.items():
        control.tooltip = f"{name}: {meanings[name]}"
        yield name, control


def toolbars(controls: dict[str, ipywidgets.Widget]) -> tuple[Toolbar, Toolbar]:
    """The everyday controls, and the others, which are folded away."""
    expert = Toolbar(*(control for name, control in controls.items() if name not in _EVERYDAY))
    reveal({expert.add_class("tk-settings"): False})
    fold = ipywidgets.ToggleButton(description="Expert settings", icon="sliders")
    fold.observe(lambda change: reveal({expert: change.new}), "value")
    return Toolbar(*(controls[name] for name in _EVERYDAY), fold), expert


def show_options(
    controls: dict[str, ipywidgets.Widget], options: Options, control_points: str
) -> None:
    """Move the controls, and make room in them for values that came from Python."""
    counts = sorted(_FEATURE_COUNTS | {options.max_features or 4096})
    menu = controls["max_features"]
    menu.options = [("auto", None), *((str(count), count) for count in counts)]
    menu.index = [None, *counts].index(options.max_features)
    controls["retrieval"].value = options.retrieval
    controls["gps"].value, controls["control_points"].value = options.gps, control_points
    for name, (_, _, most) in _SLIDERS.items():
        controls[name].max = max(most, getattr(options, name))
        controls[name].value = getattr(options, name)
