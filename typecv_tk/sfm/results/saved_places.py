"""What a saved result says of places on Earth, as values for JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from typecv_tk.geometry.georeference import Georeference, without_nan
from typecv_tk.io.fixes import Fix
from typecv_tk.io.gcp_list import ControlList, Mark
from typecv_tk.sfm.ingest.survey import Shot, Survey
from typecv_tk.sfm.mapping.solution import Placement

_Facts = Mapping[str, Any] | None


def fix_in(facts: _Facts) -> Fix | None:
    fix = Fix(**facts) if facts else None
    if fix and not fix.is_on_earth:
        raise ValueError("a GPS fix is out of range")
    return fix


def of_placement(placement: Placement | None) -> _Facts:
    if placement is None:
        return None
    known = placement.georeference
    return placement._asdict() | {"georeference": known and known.document()}


def placement_in(facts: _Facts) -> Placement | None:
    if facts is None:
        return None
    known = facts["georeference"] and Georeference.from_document(facts["georeference"])
    return Placement(str(facts["detail"]), known, bool(facts["is_by_hand"]))


def of_survey(survey: Survey) -> _Facts:
    control = survey.control
    points = {"names": control.names, "places": without_nan(control.places)}
    return points | {"marks": control.marks, "shots": survey.shots}


def survey_in(facts: _Facts) -> Survey | None:
    if facts is None:
        return None
    names, marks = tuple(facts["names"]), tuple(Mark(*mark) for mark in facts["marks"])
    shots = tuple(shot and Shot(*shot) for shot in facts["shots"])
    if len(shots) != len(marks) or not all(0 <= mark.point < len(names) for mark in marks):
        raise ValueError("its control points and their marks differ")
    places = np.array(facts["places"], float).reshape(len(names), 3)
    return Survey(ControlList(names, marks, places), shots)
