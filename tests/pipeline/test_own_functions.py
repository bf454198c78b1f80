from itertools import pairwise

import cv2
import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.footage import assert_same_maps, center_errors, tags
from typecv_tk.features.descriptors import match_any


def orb(grey):
    return cv2.ORB_create(1200, edgeThreshold=15, fastThreshold=7).detectAndCompute(grey, None)


def floats(grey):
    found = tk.sift(grey)
    return found.points, found.descriptors[:, :96] / 512


@pytest.fixture(scope="module")
def with_orb(takes):
    return tk.reconstruct(takes["west"], features=orb, progress=False)


@pytest.mark.parametrize("kind", ["packed", "bits", "floats"])
def test_any_descriptor_is_matched_exactly(kind):
    rng = np.random.default_rng(0)
    a = rng.random((300, 64)) < 0.5
    b = np.vstack([a[100:] ^ (rng.random((200, 64)) < 0.2), rng.random((50, 64)) < 0.5])
    distances = (a[:, None] != b).sum(axis=2) ** (0.5 if kind == "floats" else 1)
    nearest, (best, second) = distances.argmin(axis=1), np.sort(distances)[:, :2].T
    kept = (best < 0.83 * second) & (distances.argmin(axis=0)[nearest] == np.arange(300))
    forms = {"packed": lambda d: np.packbits(d, axis=1), "bits": np.array, "floats": np.float32}
    (found,) = match_any([forms[kind](d) for d in (a, b)], np.array([[0, 1]]), 0.83, lambda _: None)
    assert len(found) > 50
    assert np.array_equal(found, np.column_stack([np.arange(300), nearest])[kept])


def test_binary_features_make_a_map_that_is_saved_rerun_and_added_to(with_orb, takes, tmp_path):
    assert center_errors(with_orb, [takes["west"]]).max() < 0.02
    assert with_orb.record["options"]["features"] == "function"
    loaded = tk.load(with_orb.save(tmp_path / "orb.typecv"))
    assert_same_maps(*(r.rerun(ratio=0.9, progress=False) for r in (with_orb, loaded)))
    for work in (lambda: loaded.add(takes["above"]), lambda: loaded.rerun(max_features=500)):
        with pytest.raises(ValueError, match="not saved: give features= again"):
            work()
    more = loaded.add(takes["above"], features=orb, progress=False)
    assert tags(more) == ["component 1"] * 2
    assert_same_maps(more, with_orb.add(takes["above"], progress=False))
    with pytest.raises(ValueError, match="32 × uint8 and 96 × float32"):
        loaded.add(takes["above"], features=floats, progress=False)


def test_our_own_functions_given_back_change_no_bit(two_sides):
    chosen = [(pair.first.id, pair.second.id) for pair in two_sides.graph]
    own = {"features": tk.sift, "matcher": tk.match, "pairs": lambda keyframes: chosen}
    assert_same_maps(two_sides.rerun(**own, progress=False), two_sides)


def test_float_features_are_retrieved_and_keep_off_masks(takes):
    used = np.ones((216, 384), bool)
    used[:, :60] = False
    names = "west", "above", "tower"
    built = tk.reconstruct([takes[n] for n in names], features=floats, masks=used, progress=False)
    assert tags(built) == ["component 1", "component 1", "alone"]
    assert built.maps[0].scene.pixels[:, 0].min() > 70
    assert tk.gates.recall(built, k=4, progress=False)


def test_a_function_that_is_given_again_runs_again(with_orb):
    sizes = []

    def matcher(a, b):
        sizes.append(a.size)
        return cv2.BFMatcher(cv2.NORM_HAMMING, True).match(a.descriptors, b.descriptors)

    chain = with_orb.rerun(matcher=matcher, pairs=pairwise, progress=False)
    assert [(p.first.frame, p.second.frame) for p in chain.graph] == list(pairwise(range(9)))
    assert len(chain.maps[0].views) == 9
    chain.rerun(min_video_share=0.4, progress=False)
    assert sizes == [(384, 216)] * 8
    chain.rerun(matcher=matcher, progress=False)
    assert len(sizes) == 16


ONES = np.ones((2, 8))


@pytest.mark.parametrize(
    ("name", "returned", "message"),
    [
        ("features", None, r"west\.mp4, frame 0: it is a NoneType: give \(points, descriptors\)"),
        ("features", ([(1, 1), (9, 300)], ONES), r"\(9, 300\) lies outside the picture of 384×216"),
        ("features", ([(1, 1)], ONES), r"descriptors is of shape \(2, 8\): give a row for each"),
        ("features", ([(1, 1)], None), "descriptors is None"),
        ("features", ([(1, 1), (2, 2)], ONES * np.nan), "descriptors"),
        ("features", (np.ones((40_000, 2)), np.ones((40_000, 1))), "the limit is 32,768"),
        ("matcher", np.ones((2, 5), int), r"frame 0 and west\.mp4, frame 1: it is int64 of shape"),
        ("matcher", ONES[:, :2], "float64 of shape"),
        ("matcher", None, "it is None"),
        ("matcher", [(0, 0), (1, -1)], r"row 1 is \[1, -1\], but the second index"),
        ("pairs", None, "holds no pairs"),
        ("pairs", [(0, 9)], "must name one of 9 keyframes"),
        ("pairs", [("a.jpg", "b.jpg")], "the indices of keyframes"),
    ],
)
def test_a_wrong_return_is_named(with_orb, name, returned, message):
    with pytest.raises(ValueError, match=f"{name} returned.*{message}"):
        with_orb.rerun(**{name: lambda *_: returned}, progress=False)


def test_nothing_found_is_no_map_and_a_fault_keeps_its_kind(with_orb, two_sides, takes, tmp_path):
    for name, nothing in (("features", ((), None)), ("matcher", []), ("pairs", [])):
        empty = with_orb.rerun(**{name: lambda *_, own=nothing: own}, progress=False)
        assert tags(tk.load(empty.save(tmp_path / "empty.typecv"))) == ["not connected"]
    with pytest.raises(ZeroDivisionError, match=r"given as features=, for west\.mp4, frame 0"):
        with_orb.rerun(features=lambda grey: 1 / 0, progress=False)
    with pytest.raises(ValueError, match="features is a str: give a function"):
        with_orb.rerun(features="orb")
    with pytest.raises(ValueError, match=r"rerun\(features=\.\.\.\) first"):
        two_sides.add(takes["tower"], features=orb)
