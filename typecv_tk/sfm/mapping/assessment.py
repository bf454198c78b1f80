"""Judges a finished map: how uncertain each view is, and what evidence speaks against it."""

from dataclasses import replace

import numpy as np

from typecv_tk.camera import centers
from typecv_tk.sfm.mapping.component import Component
from typecv_tk.sfm.mapping.look_alikes import torn_pairs
from typecv_tk.sfm.mapping.model import Model
from typecv_tk.sfm.mapping.solution import Finding, Solution
from typecv_tk.sfm.mapping.surroundings import confined_views
from typecv_tk.sfm.mapping.uncertainty import view_sigmas

# A camera that the map moves by this share of its distance to the points has not stood still.
MIN_TRAVEL_SHARE = 0.03


def assessed(component: Component, model: Model) -> Solution:
    """The model's solution, with its `sigmas` and `findings`."""
    solution, findings = model.solution(), np.zeros((len(component), len(Finding)), bool)
    torn = torn_pairs(component, model, np.flatnonzero(component.trusted))
    findings[component.edges.pairs[torn], Finding.TORN] = True
    findings[confined_views(component, model), Finding.TORN] = True
    findings[:, Finding.FLATTENED] = model.is_flattened
    places = centers(model.poses)
    for source in np.unique(component.sources[component.before_backdrop & model.registered]):
        own = (component.sources == source) & model.registered
        depth = np.median(np.linalg.norm(solution.points - places[own][0], axis=1))
        findings[own, Finding.STOOD_STILL] = (
            np.ptp(places[own], axis=0).max() > MIN_TRAVEL_SHARE * depth
        )
    return replace(
        solution, sigmas=view_sigmas(model)[solution.views], findings=findings[solution.views]
    )


def assessed_anew(component: Component, solution: Solution) -> Solution:
    """For a map that was saved unjudged, or adjusted elsewhere. Nothing else of it changes."""
    judged = assessed(component, Model.of(solution, component.keypoints, component.cameras))
    return replace(solution, sigmas=judged.sigmas, findings=judged.findings)
