"""The run record: enough to repeat or compare a run, and no file name or path."""

import functools
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from typecv_tk.features.retrieval import VOCABULARY_PATH
from typecv_tk.runtime import backend
from typecv_tk.sfm.results.maps import Map
from typecv_tk.sfm.results.sources import Source
from typecv_tk.sfm.stages import Stages

_version = functools.cache(version)


def make_record(
    stages: Stages, sources: Sequence[Source], maps: Sequence[Map], seconds: Mapping[str, float]
) -> dict[str, Any]:
    """Plain values that JSON can hold. `seconds` has only the stages that ran."""
    versions = {name: _version(name) for name in ("typecv-tk", "taichi", "numpy", "scipy", "av")}
    return {
        "options": stages.options.record(),
        "backend": backend(),
        "versions": versions
        | {"python": platform.python_version(), "vocabulary": VOCABULARY_PATH.stem},
        "counts": {
            "inputs": len(sources),
            "keyframes": len(stages.views),
            "features": len(stages.keypoints.pixels),
            "pairs": len(stages.verified.pairs),
            "edges": int(stages.edges.accepted.sum()),
        },
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "sources": [
            {
                "id": source.id,
                "tag": source.tag,
                "keyframes": len(source.keyframes),
                "masked": sum(bool(stages.views.frames[k.id].mask) for k in source.keyframes),
                "registered": sum(keyframe.registered for keyframe in source.keyframes),
                "maps": list(source.maps),
            }
            for source in sorted(sources, key=lambda source: source.id)
        ],
        "maps": [
            {"views": len(m.views), "points": len(m.points), "mean_error_px": m.mean_error_px}
            | {"verdict": m.verdict, "doubts": [doubt.kind for doubt in m.doubts]}
            for m in maps
        ],
    }
