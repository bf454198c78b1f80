"""The settings of a reconstruction."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from typecv_tk import checks, lenses
from typecv_tk.camera import Camera
from typecv_tk.features.retrieval import METHODS
from typecv_tk.io.files import as_path
from typecv_tk.sfm.ingest.inputs import Input
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions

# One value for every input, or a dict from inputs to values.
ByInput: TypeAlias = Any
MAX_FEATURES = 32_768
GROWTHS = ("auto", "incremental", "submaps")
LENSES, SHUTTERS = ("auto", *lenses.NAMES), ("auto", "global", "rolling")


@dataclass(frozen=True)
class Options(KeyframeOptions):
    """The keywords of `reconstruct`; docs/reconstruction.md explains each."""

    canonical: bool = True
    max_features: int | None = None
    retrieval: str = "vlad"
    temporal: int = 3
    k: int = 10
    reserve: int = 3
    expansion: bool = False
    ratio: float = 0.8
    focal_ratio: ByInput = None
    camera: ByInput = None
    lens: ByInput = "auto"
    shutter: ByInput = "auto"
    shared_camera: bool = False
    min_matches: int = 30
    max_error_px: float = 2.0
    seed: int = 0
    min_edge_inliers: int = 25
    min_component_views: int = 5
    min_pnp_inliers: int = 12
    growth: str = "auto"
    refine_tracks: bool = True
    min_video_share: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        least = {"temporal": 0, "k": 0, "reserve": 0, "min_matches": 6, "min_edge_inliers": 6}
        least |= {"min_component_views": 2, "min_pnp_inliers": 4}
        clean: dict[str, Any] = {n: checks.integer(n, getattr(self, n), least[n]) for n in least}
        clean |= {
            "retrieval": checks.choice("retrieval", self.retrieval, METHODS),
            "ratio": checks.positive("ratio", self.ratio, 1),
            "growth": checks.choice("growth", self.growth, GROWTHS),
            "max_error_px": checks.positive("max_error_px", self.max_error_px, 100),
            "seed": checks.integer("seed", self.seed, 0, 2**32 - 1),
            "min_video_share": checks.positive("min_video_share", self.min_video_share, 1),
        }
        for name in ("canonical", "expansion", "shared_camera", "refine_tracks"):
            clean[name] = checks.flag(name, getattr(self, name))
        if self.max_features is not None:
            clean["max_features"] = checks.integer(
                "max_features", self.max_features, 16, MAX_FEATURES
            )
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    def changed(self, settings: Mapping[str, Any], inputs: Sequence[Input]) -> "Options":
        """These options with the user's settings. Those by input become dicts by content id."""
        names = [field.name for field in fields(self)]
        for name in settings:
            if name not in names:
                near = difflib.get_close_matches(name, names, n=1)
                remedy = f"did you mean {near[0]}?" if near else f"they are {', '.join(names)}"
                raise ValueError(f"{name} is not a setting: {remedy}")
        by_id = {
            name: _by_id(name, settings[name], inputs, check)
            for name, check in _BY_INPUT.items()
            if name in settings
        }
        return replace(self, **{**settings, **by_id})

    def extended(
        self, old: Sequence[Input], new: Sequence[Input], settings: Mapping[str, ByInput]
    ) -> "Options":
        """These options with settings by input for new inputs, which inherit none from the old."""
        given = self.changed(settings, new)
        merged: dict[str, Any] = {}
        for name in settings:
            values = {item.id: for_input(getattr(given, name), item.id) for item in new}
            values |= {item.id: for_input(getattr(self, name), item.id) for item in old}
            merged[name] = {key: values[key] for key in sorted(values) if values[key]} or None
        return replace(self, **merged)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Options":
        camera = record["camera"]
        if camera is not None:
            is_one = "fx" in camera
            camera = (
                Camera.estimated(**camera)
                if is_one
                else {k: Camera.estimated(**v) for k, v in camera.items()}
            )
        return cls(**{**record, "camera": camera})

    def record(self) -> dict[str, Any]:
        """As plain values, without a file name."""
        return asdict(self)


def for_input(setting: ByInput, input_id: str) -> Any:
    """What a setting by input says of one input, or None."""
    return setting.get(input_id) if isinstance(setting, dict) else setting


def _by_id(name: str, setting: ByInput, inputs: Sequence[Input], check: Any) -> ByInput:
    if not isinstance(setting, Mapping):
        return None if setting is None else check(name, setting)
    values: dict[str, Any] = {}
    for key, given in setting.items():
        path = as_path(f"a key of {name}", key)
        named = [item for item in inputs if _is_named(item, path)]
        if not named:
            raise ValueError(f"{name} names {str(key)!r}, which is no input: use a path or a label")
        if given is None:
            continue
        value = check(f"{name}[{str(key)!r}]", given)
        for item in named:
            if values.setdefault(item.id, value) != value:
                raise ValueError(f"{name} gives {item.label!r} two different values: give one")
    return dict(sorted(values.items()))


def _is_named(item: Input, path: Path) -> bool:
    places = [item.given, *item.files, *([item.files[0].parent] if item.kind == "photos" else [])]
    return str(path) in (item.label, item.id) or path.resolve() in map(Path.resolve, places)


def _focal_ratio(name: str, value: Any) -> float:
    try:
        return checks.number(name, value, 0.1, 100)
    except ValueError as error:
        raise ValueError(f"{error}: the focal length over the long side, not pixels") from None


def _camera(name: str, value: Any) -> Camera:
    if not isinstance(value, Camera):
        raise ValueError(f"{name} is a {type(value).__name__}: give a tk.Camera")
    return value


# The settings that may differ by input, with their checks.
_BY_INPUT = {
    "focal_ratio": _focal_ratio,
    "camera": _camera,
    "lens": partial(checks.choice, allowed=LENSES),
    "shutter": partial(checks.choice, allowed=SHUTTERS),
}
