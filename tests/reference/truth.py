"""Judges maps against the `cameras.json` of a test set."""

import json

import numpy as np
from scipy.spatial.transform import Rotation

from tests.reference.scenes import center_error, fit_similarity


def true_centers(folder):
    """By (file name, frame), or empty where the set has no truth."""
    path = folder / "cameras.json"
    views = json.loads(path.read_text())["views"] if path.exists() else []
    return {
        (view["file"].split("/")[-1], view["frame"]): -np.transpose(view["R"]) @ view["t"]
        for view in views
    }


def map_centers(result, number=0):
    """By (file name, frame)."""
    keys = {keyframe.id: (keyframe.name, keyframe.frame) for keyframe in result.keyframes}
    return {keys[view.id]: view.pose.center for view in result.maps[number].views}


def median_and_worst(centers, truth):
    """Errors after a similarity, over the radius of the true path; NaN without truth."""
    known = [(center, truth[key]) for key, center in centers.items() if key in truth]
    if len(known) < 3:
        return np.nan, np.nan
    found, true = np.swapaxes(known, 0, 1)
    scale, rotation, t = fit_similarity(found, true)
    distances = np.linalg.norm(scale * found @ rotation.T + t - true, axis=1)
    errors = distances / np.sqrt(true.var(axis=0).sum())
    return np.median(errors), errors.max()


def map_error(result, truth, number=0):
    return median_and_worst(map_centers(result, number), truth)[0]


def registered_share(sources):
    return np.mean([k.map == 0 for source in sources for k in source.keyframes])


def assert_errors(result, folder, bounds, number=0):
    """`bounds` are for the median view and the worst."""
    errors = median_and_worst(map_centers(result, number), true_centers(folder))
    assert np.less(errors, bounds).all(), errors


def assert_one_map(result, folder, bounds):
    assert registered_share(result.sources) >= 0.95
    assert_errors(result, folder, bounds)


def pose_errors(result, folder, number=0):
    """A map's median errors of centre, in the truth's units, and of rotation, in degrees."""
    truth = {
        (v["file"].split("/")[-1], v["frame"]): v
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
