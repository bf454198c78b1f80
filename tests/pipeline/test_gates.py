"""Each gate passes on good footage, and fails where it should."""

import pytest

import typecv_tk as tk


@pytest.fixture
def three(takes):
    return [takes[name] for name in ("west", "above", "tower")]


def test_shuffle_passes(three):
    verdict = tk.gates.shuffle(three, max_features=500, progress=False)
    assert verdict
    assert (len(verdict.orders), verdict.center_difference) == (3, 0)
    assert repr(verdict) == "shuffle passed: 3 orders give the same bits"


def test_shuffle_fails_when_views_are_numbered_by_arrival(three):
    verdict = tk.gates.shuffle(three[:2], max_features=500, canonical=False, progress=False)
    assert not verdict
    assert "poses" in verdict.differences
    assert 0 < verdict.center_difference < 0.02
    assert 0 < verdict.rotation_difference_deg < 0.5


def test_distractor_passes_on_another_place_and_fails_on_the_same(three):
    verdict = tk.gates.distractor(three[:2], three[2], max_features=500, progress=False)
    assert verdict
    assert verdict.largest_rejected < verdict.aim == 12.5
    verdict = tk.gates.distractor(three[0], three[1], max_features=500, progress=False)
    assert not verdict
    assert (verdict.edges > 10, verdict.same_groups) == (True, False)
    assert repr(verdict).startswith("distractor failed")


def test_connection_counts_the_videos_of_one_map(result, two_sides):
    assert tk.gates.connection(result).connected == ("orbit.mp4", "ascent.mp4", "lateral.mp4")
    assert tk.gates.connection(result)
    assert not tk.gates.connection(result, max_error_px=0.01)
    verdict = tk.gates.connection(two_sides)
    assert (bool(verdict), verdict.apart) == (False, ("east.mp4",))
    assert "2 of 3 inputs share map 0 (67%, needs 73%)" in repr(verdict)
    assert not tk.gates.connection(two_sides.rerun(min_component_views=99, progress=False))


@pytest.mark.parametrize("condition", ["gate", "gate and True", "True and gate", "False or gate"])
def test_a_failing_assert_shows_the_figures(two_sides, condition):
    """Run by `exec`, as in a script or a notebook, where pytest rewrites no assert."""
    with pytest.raises(AssertionError, match=r"^connection failed: 2 of 3 inputs share map 0"):
        exec(f"assert {condition}", {"gate": tk.gates.connection(two_sides)})


def test_a_failed_gate_is_otherwise_just_false(two_sides):
    names = {"gate": tk.gates.connection(two_sides)}
    exec("assert not gate\nassert gate or True\nassert not all([gate])\nif gate: 1 / 0", names)
    with pytest.raises(AssertionError, match=r"^my words$"):
        exec("assert gate, 'my words'", names)


def test_a_gate_that_could_not_fail_is_refused(three):
    with pytest.raises(ValueError, match="only one source"):
        tk.gates.shuffle([three[0], three[0]])
    with pytest.raises(ValueError, match="among the inputs too"):
        tk.gates.distractor(three, three[2])
