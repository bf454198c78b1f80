"""What the footage showed of a source's camera: its lens model, and how it changes."""

from collections.abc import Mapping, Sequence

import numpy as np

from typecv_tk.camera import Camera
from typecv_tk.sfm.lenses.cameras import Change
from typecv_tk.sfm.mapping.shutter import fit_readout
from typecv_tk.sfm.results.pairs import Keyframe
from typecv_tk.sfm.stages import Stages

_LENS_NOTES = {"fisheye": "a fisheye lens", "equirectangular": "a 360° equirectangular panorama"}


def describe_camera(
    stages: Stages, own: Sequence[Keyframe], cameras: Mapping[int, Camera]
) -> list[str]:
    """Notes on whatever is not a fixed pinhole. `cameras` has those of the registered views."""
    models = {cameras[keyframe.id].model for keyframe in own if keyframe.registered}
    notes = [_LENS_NOTES.get(model, model) for model in sorted(models - {"pinhole"})]
    if focals := [cameras[view].fx for view in _changing(stages, own, Change.ZOOM)]:
        notes.append(
            f"it zooms between focal lengths of {min(focals):.0f} and {max(focals):.0f} px"
        )
    if steadied := [cameras[view] for view in _changing(stages, own, Change.STABILIZATION)]:
        span_px = np.ptp([(camera.cx, camera.cy) for camera in steadied], axis=0).max()
        notes.append(f"electronic stabilisation moves its principal point over {span_px:.0f} px")
    if _changing(stages, own, Change.ROLLING_SHUTTER):
        seconds = readout_s(stages, own)
        timed = "" if seconds is None else f" with a readout time of {1000 * seconds:.1f} ms"
        notes.append(f"a rolling shutter{timed}")
    return notes


def readout_s(stages: Stages, own: Sequence[Keyframe]) -> float | None:
    """From the largest map in which a video has a rolling shutter."""
    rolling = _changing(stages, own, Change.ROLLING_SHUTTER)
    for found in stages.solutions if rolling and own[0].time is not None else ():
        if (views := np.isin(found.views, rolling)).sum() > 1:
            times = stages.cameras.times[found.views[views]]
            return abs(fit_readout(found.poses[views], found.motions[views], times).seconds)
    return None


def _changing(stages: Stages, own: Sequence[Keyframe], change: Change) -> list[int]:
    ids = {keyframe.id for keyframe in own}
    changing = (found.views[found.changes[:, change]].tolist() for found in stages.solutions)
    return [view for views in changing for view in views if view in ids]
