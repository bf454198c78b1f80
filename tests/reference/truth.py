"""Judges maps against the `cameras.json` of a test set."""

import json

import numpy as np

from tests.reference.scenes import center_error


def true_centers(folder):
    """By (file name, frame), or empty where the set has no truth."""
    path = folder / "cameras.json"
    views = json.loads(path.read_text())["views"] if path.exists() else []
    return {
        (view["file"].split("/")[-1], view["frame"]): -np.transpose(view["R"]) @ view["t"]
        for view in views
    }


def map_error(result, truth, number=0):
    """The median centre error of a map over the radius of its true path; NaN without truth."""
    keys = {k.id: (k.name, k.frame) for source in result.sources for k in source.keyframes}
    known = [view for view in result.maps[number].views if keys[view.id] in truth]
    if not known:
        return np.nan
    centers = np.array([view.pose.center for view in known])
    return center_error(centers, np.array([truth[keys[view.id]] for view in known]))
