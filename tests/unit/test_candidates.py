from pathlib import Path

import numpy as np

from typecv_tk.sfm.ingest.keyframes import Footage, Frame
from typecv_tk.sfm.ingest.views import Views
from typecv_tk.sfm.matching.candidates import choose_pairs, expanded_pairs


def views(*counts, photos=False, key=lambda source, i: f"{source}-{i}"):
    def frame(source, i):
        index = None if photos else i
        return Frame(Path(), index, index, key(source, i), None, None, (4, 4), None, "")

    return Views.of(
        {
            str(source): Footage(tuple(frame(source, i) for i in range(count)), (), count)
            for source, count in enumerate(counts)
        }
    )


def chosen(views, similarity, counts=None, **settings):
    counts = np.ones(len(views)) if counts is None else np.array(counts)
    settings = {"temporal": 0, "k": 0, "reserve": 0} | settings
    pairs = choose_pairs(
        views, counts, np.ones(len(views), bool), similarity.__getitem__, **settings
    )
    return set(map(tuple, pairs.tolist()))


def test_neighbours_in_time_stay_within_a_video():
    assert chosen(views(3, 2), np.zeros((5, 5)), temporal=1) == {(0, 1), (1, 2), (3, 4)}


def test_retrieval_looks_past_the_ten_nearest():
    similarity = -np.abs(np.subtract.outer(np.arange(13.0), np.arange(13)))
    assert chosen(views(13), similarity, k=1) == {(0, 11), (1, 12)}


def test_every_two_videos_keep_their_best_pairs_and_ties_go_low():
    similarity = np.zeros((6, 6))
    similarity[1, 3] = similarity[3, 1] = 0.1
    assert chosen(views(2, 2, 2), similarity, reserve=1) == {(1, 3), (0, 4), (2, 4)}


def test_equal_frames_are_never_paired():
    twins = views(2, 2, key=lambda source, i: str(i))
    assert chosen(twins, np.ones((4, 4)), k=5, reserve=5) == {(0, 3), (1, 2)}


def test_few_photos_are_matched_exhaustively_and_many_are_not():
    similarity = np.random.default_rng(0).random((200, 200))
    assert len(chosen(views(50, photos=True), similarity[:50, :50], k=2)) == 50 * 49 // 2
    assert len(chosen(views(200, photos=True), similarity, k=2)) <= 2 * 200


def test_poor_keyframes_do_not_part_a_video():
    pairs = chosen(views(7), np.zeros((7, 7)), [900, 900, 20, 0, 20, 900, 900], temporal=1)
    assert pairs == {(i, i + 1) for i in range(6)} | {(1, 5)}


def test_reserved_pairs_grow_with_the_videos_and_not_their_square():
    similarity = np.random.default_rng(0).random((200, 200))
    assert 20 * 50 <= len(chosen(views(*[2] * 100), similarity + similarity.T, reserve=1)) <= 2000


def test_a_long_video_is_compared_a_stretch_at_a_time():
    asked, rng = [], np.random.default_rng(0)
    similarity, everything = rng.random((700, 700)), np.ones(700, bool)
    pairs = choose_pairs(
        views(700), everything, everything, lambda q: asked.append(len(q)) or similarity[q], 0, 1, 0
    )
    assert max(asked) <= 256 and sum(asked) == 700
    similarity[np.abs(np.subtract.outer(range(700), range(700))) <= 10] = -1
    best = np.column_stack([range(700), similarity.argmax(axis=1)])
    assert np.array_equal(pairs, np.unique(np.sort(best), axis=0))


def test_expansion_steps_along_either_video_of_a_crossing_edge():
    pairs = expanded_pairs(views(3, 3), np.array([(0, 1), (2, 4)]))
    assert pairs.tolist() == [[1, 4], [2, 3], [2, 5]]
