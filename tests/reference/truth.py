"""Judges maps against the `cameras.json` of a test set."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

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


def pose_errors(result, folder, number=0):
    """A map's median errors of centre, in the truth's units, and of rotation, in degrees."""
    truth = {
        (v["file"], v["frame"]): v
        for v in json.loads((folder / "cameras.json").read_text())["views"]
    }
    names = {keyframe.id: (keyframe.name, keyframe.frame) for keyframe in result.keyframes}
    pairs = [
        (v.pose, truth[names[v.id]]) for v in result.maps[number].views if names[v.id] in truth
    ]
    true_centers = np.array([-np.transpose(true["R"]) @ true["t"] for _, true in pairs])
    share = center_error(np.array([pose.center for pose, _ in pairs]), true_centers)
    offsets = Rotation.from_matrix([np.transpose(true["R"]) @ pose.R for pose, true in pairs])
    angles = (offsets * offsets.mean().inv()).magnitude()
    return share * np.sqrt(true_centers.var(axis=0).sum()), np.degrees(np.median(angles))
