"""The settings of a reconstruction."""

# ruff: noqa: RUF009 (`setting` makes a field, not a shared default)

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from typing import Any, TypeAlias

from typecv_tk import checks, lenses
from typecv_tk.camera import Camera
from typecv_tk.features.retrieval import METHODS
from typecv_tk.sfm.ingest.inputs import Input, content_id_of, named_by
from typecv_tk.sfm.ingest.keyframes import PHOTO_EDGE, VIDEO_EDGE, KeyframeOptions
from typecv_tk.sfm.matching.keypoints import MAX_FEATURES, PHOTO_FEATURES, VIDEO_FEATURES
from typecv_tk.sfm.matching.own_functions import OwnFunction

# One value for every input, or a dict from inputs to values.
ByInput: TypeAlias = Any
# The settings that take a function, and what it is a function of.
FUNCTIONS = {
    "features": "a grey picture",
    "matcher": "two views' features",
    "pairs": "the keyframes",
}
GROWTHS = ("auto", "incremental", "submaps")
LENSES, SHUTTERS = ("auto", *lenses.NAMES), ("auto", "global", "rolling")


def setting(
    default: Any,
    meaning: str,
    *,
    choices: Sequence[str] = (),
    check_each: Callable[[str, Any], Any] | None = None,
) -> Any:
    """A field of `Options`. The command's help is made from its `meaning` and `choices`.

    One with `check_each` may be given by input: that takes a name and one value, and cleans it.
    """
    facts = {"meaning": meaning, "choices": choices, "check_each": check_each}
    return field(default=default, metadata=facts)


def _focal_ratio(name: str, value: Any) -> float:
    try:
        return checks.number(name, value, 0.1, 100)
    except ValueError as error:
        raise ValueError(f"{error}: the focal length over the long side, not pixels") from None


def _camera(name: str, value: Any) -> Camera:
    if not isinstance(value, Camera):
        raise ValueError(f"{name} is a {type(value).__name__}: give a tk.Camera")
    return value


def _own_function(name: str, value: Any) -> OwnFunction | None:
    if value is None or isinstance(value, OwnFunction):
        return value
    if not callable(value):
        raise ValueError(
            f"{name} is a {type(value).__name__}: give a function of {FUNCTIONS[name]}, or None"
        )
    return OwnFunction(name, value)


@dataclass(frozen=True)
class Options(KeyframeOptions):
    """The keywords of `reconstruct`. docs/reconstruction.md says which stage reads each."""

    sample_fps: float = setting(
        KeyframeOptions.sample_fps, "how many frames a second are considered as keyframes"
    )
    analysis_edge: int | None = setting(
        KeyframeOptions.analysis_edge,
        "the long side, in pixels, to which pictures are shrunk for analysis"
        f" (default: {VIDEO_EDGE} for videos, {PHOTO_EDGE} for photos, more for wide lenses)",
    )
    min_shift: float = setting(
        KeyframeOptions.min_shift, "the motion, as a share of the frame, that makes a new keyframe"
    )
    min_gap_s: float = setting(KeyframeOptions.min_gap_s, "the fewest seconds between keyframes")
    max_gap_s: float = setting(
        KeyframeOptions.max_gap_s, "the seconds after which any change makes a new keyframe"
    )
    max_keyframes_per_video: int = setting(
        KeyframeOptions.max_keyframes_per_video,
        "thin a video to so many keyframes, unless they would no longer overlap",
    )
    canonical: bool = setting(
        True, "number the views by content, so that the order of the inputs changes nothing"
    )
    max_features: int | None = setting(
        None,
        "the most features in a picture"
        f" (default: {VIDEO_FEATURES} for videos, {PHOTO_FEATURES} for photos)",
    )
    features: OwnFunction | None = setting(None, "a detector to use in place of SIFT")
    pairs: OwnFunction | None = setting(None, "a choice of pairs to use in place of retrieval")
    retrieval: str = setting("vlad", "how similar keyframes are found", choices=METHODS)
    temporal: int = setting(3, "match each keyframe with so many that follow it in its video")
    k: int = setting(10, "match each keyframe with so many of the most similar ones")
    reserve: int = setting(3, "match so many of the most similar pairs between two inputs")
    expansion: bool = setting(
        False, "also match the neighbours in time of each good pair between two inputs"
    )
    matcher: OwnFunction | None = setting(None, "a matcher to use in place of nearest neighbours")
    ratio: float = setting(
        0.8, "keep a match if its distance is under this share of the second best's"
    )
    focal_ratio: ByInput = setting(
        None,
        "the focal length over the long side, as a start that is then refined"
        " (default: from metadata, or else from the footage)",
        check_each=_focal_ratio,
    )
    camera: ByInput = setting(None, "a calibrated camera, which stays fixed", check_each=_camera)
    lens: ByInput = setting(
        "auto",
        "the lens model; auto reads the metadata, or else keeps the simplest that fits the footage",
        choices=LENSES,
        check_each=partial(checks.choice, allowed=LENSES),
    )
    shutter: ByInput = setting(
        "auto",
        "whether the rows of a picture were exposed at once (global) or in turn (rolling);"
        " auto lets a video's footage decide",
        choices=SHUTTERS,
        check_each=partial(checks.choice, allowed=SHUTTERS),
    )
    shared_camera: bool = setting(
        False, "give one camera to all videos of a size, and one to all photos of a size"
    )
    min_matches: int = setting(30, "the fewest matches for which a pair's geometry is tested")
    max_error_px: float = setting(
        2.0, "how far, in analysis pixels, an inlier may lie from its pair's geometry"
    )
    seed: int = setting(0, "the seed of all random sampling")
    min_edge_inliers: int = setting(25, "the fewest inliers that link two keyframes")
    min_component_views: int = setting(5, "the fewest views that make a map")
    min_pnp_inliers: int = setting(12, "the fewest points that place a view in a map")
    growth: str = setting(
        "auto",
        "grow each map view by view (incremental), map each input alone and join them (submaps),"
        " or grow and then join what stalled (auto)",
        choices=GROWTHS,
    )
    refine_tracks: bool = setting(
        True, "sharpen each point's observations by Lucas-Kanade before the last adjustments"
    )
    min_video_share: float = setting(
        0.5, "the share of an input's keyframes that a map must hold for it to count as mapped"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        least = {"temporal": 0, "k": 0, "reserve": 0, "min_matches": 6, "min_edge_inliers": 6}
        least |= {"min_component_views": 2, "min_pnp_inliers": 4}
        clean: dict[str, Any] = {n: checks.integer(n, getattr(self, n), least[n]) for n in least}
        clean |= {
            "ratio": checks.positive("ratio", self.ratio, 1),
            "max_error_px": checks.positive("max_error_px", self.max_error_px, 100),
            "seed": checks.integer("seed", self.seed, 0, 2**32 - 1),
            "min_video_share": checks.positive("min_video_share", self.min_video_share, 1),
        }
        for own in fields(self):
            name, choices = own.name, own.metadata["choices"]
            if own.type is bool:
                clean[name] = checks.flag(name, getattr(self, name))
            elif choices and not own.metadata["check_each"]:
                clean[name] = checks.choice(name, getattr(self, name), choices)
        if self.max_features is not None:
            clean["max_features"] = checks.integer(
                "max_features", self.max_features, 16, MAX_FEATURES
            )
        clean |= {name: _own_function(name, getattr(self, name)) for name in FUNCTIONS}
        for name, value in clean.items():
            object.__setattr__(self, name, value)

    @property
    def own_functions(self) -> list[OwnFunction]:
        return [own for name in FUNCTIONS if (own := getattr(self, name))]

    def changed(self, settings: Mapping[str, Any], inputs: Sequence[Input]) -> "Options":
        """These options with the user's settings. Those by input become dicts by content id."""
        names = [own.name for own in fields(self)]
        for name in settings:
            if name not in names:
                near = difflib.get_close_matches(name, names, n=1)
                remedy = f"did you mean {near[0]}?" if near else f"they are {', '.join(names)}"
                raise ValueError(f"{name} is not a setting: {remedy}")
        by_id = {
            own.name: _by_id(own.name, settings[own.name], inputs, own.metadata["check_each"])
            for own in fields(self)
            if own.metadata["check_each"] and own.name in settings
        }
        return replace(self, **{**settings, **by_id})

    def extended(
        self, old: Sequence[Input], new: Sequence[Input], settings: Mapping[str, ByInput]
    ) -> "Options":
        """These options with settings by input for new inputs, which inherit none from the old."""
        given = self.changed(settings, new)
        merged: dict[str, Any] = {}
        for name in settings:
            default = getattr(Options, name)
            values = {item.content_id: for_input(getattr(given, name), item.id) for item in new}
            values |= {item.content_id: for_input(getattr(self, name), item.id) for item in old}
            chosen = {key: v for key, v in sorted(values.items()) if v not in (None, default)}
            merged[name] = chosen or default
        return replace(self, **merged)

    def with_functions(self, given: Mapping[str, Any]) -> "Options":
        """For an addition, which needs the functions that a loaded result has lost."""
        if given.get("features") is not None and self.features is None:
            raise ValueError(
                "features is given, but this result has our own, which no others can be matched"
                " with: rerun(features=...) first"
            )
        options = replace(self, **{name: own for name, own in given.items() if own is not None})
        for own in options.own_functions:
            own.require()
        return options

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
        lost = {name: OwnFunction(name, None) for name in FUNCTIONS if record.get(name)}
        return cls(**{**record, "camera": camera, **lost})

    def record(self) -> dict[str, Any]:
        """As plain values, without a file name."""
        plain = asdict(replace(self, features=None, matcher=None, pairs=None))
        return plain | {own.name: "function" for own in self.own_functions}


def for_input(setting: ByInput, input_id: str) -> Any:
    """What a setting by input says of one input, or None."""
    return setting.get(content_id_of(input_id)) if isinstance(setting, dict) else setting


def _by_id(name: str, setting: ByInput, inputs: Sequence[Input], check: Any) -> ByInput:
    if not isinstance(setting, Mapping):
        return None if setting is None else check(name, setting)
    values: dict[str, Any] = {}
    for key, given in setting.items():
        named = [inputs[number] for number in named_by(name, key, inputs)]
        if given is None:
            continue
        value = check(f"{name}[{str(key)!r}]", given)
        for item in named:
            if values.setdefault(item.content_id, value) != value:
                raise ValueError(f"{name} gives {item.label!r} two different values: give one")
    return dict(sorted(values.items()))
