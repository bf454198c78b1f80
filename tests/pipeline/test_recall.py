import numpy as np
import pytest

import typecv_tk as tk


@pytest.fixture(scope="module")
def small():
    videos = tk.samples.videos(names=["ascent", "lateral", "tower"])
    return tk.reconstruct(videos, max_features=500, max_keyframes_per_video=8, progress=False)


@pytest.fixture(scope="module")
def recall(small):
    return tk.gates.recall(small, k=5, progress=False)


def test_the_default_method_passes(recall):
    assert recall
    assert repr(recall).startswith("recall passed: at k=5, vlad")


def test_the_truth_is_what_a_run_on_every_pair_accepts(small, recall):
    everything = small.rerun(k=len(small.keyframes), progress=False)
    assert [(p.first.id, p.second.id, p.matches) for p in everything.graph] == [
        (*ids, pair.matches) for ids, pair in recall.pairs.items()
    ]
    true = [pair for pair in recall.pairs.values() if pair.accepted]
    assert {(p.first.source, p.second.source) for p in true} - {(0, 1), (1, 0)} == {
        (source, source) for source in range(3)
    }


@pytest.mark.parametrize("method", ["words", "vlad", "thumbnail"])
def test_the_curves_count_the_true_neighbours_among_the_first_k(recall, method):
    hits = [
        [recall.pair(query, other).accepted for other in ranking]
        for query, ranking in recall.rankings[method].items()
    ]
    total = sum(map(sum, hits))
    for k in (0, 1, 5, 1000):
        assert recall.at(k)[method] == pytest.approx(sum(sum(row[:k]) for row in hits) / total)
        assert recall.at(k)["ideal"] == pytest.approx(sum(min(k, sum(row)) for row in hits) / total)


def test_a_poor_method_fails(small):
    by_thumbnail = small.rerun(retrieval="thumbnail", k=5, progress=False)
    assert "features" not in by_thumbnail.record["seconds"]
    assert [p.first.id for p in by_thumbnail.graph] != [p.first.id for p in small.graph]
    with pytest.raises(AssertionError, match="recall failed: at k=5, thumbnail"):
        assert tk.gates.recall(by_thumbnail, min_share=0.95, progress=False)


def test_nothing_to_find_is_no_pass():
    videos = tk.samples.videos(names=["ascent", "tower"])
    apart = tk.reconstruct(videos, max_features=300, max_keyframes_per_video=3, progress=False)
    recall = tk.gates.recall(apart, progress=False)
    assert not recall
    assert "no true pair" in repr(recall)


def test_fewer_queries_keep_their_rankings(small, recall):
    some = tk.gates.recall(small, max_queries=4, progress=False)
    assert len(some.rankings["vlad"]) == 4
    for query, ranking in some.rankings["vlad"].items():
        np.testing.assert_array_equal(ranking, recall.rankings["vlad"][query])


def test_a_pair_gives_its_inliers_in_source_pixels(videos):
    halved = tk.reconstruct(videos[1], analysis_edge=320, max_features=500, progress=False)
    pair, clip = max(halved.graph, key=lambda pair: pair.inliers), tk.samples.clip("ascent")
    poses = [clip.poses[pair.first.frame], clip.poses[pair.second.frame]]
    x, y = pair.pixels[0].round().astype(int).T
    points = tk.samples.points("rock", clip.camera, poses[:1])[0][y, x]
    seen = np.isfinite(points[:, 0])
    errors_px = clip.camera.project(poses[1].apply(points[seen])) - pair.pixels[1][seen]
    assert pair.pixels.shape == (2, pair.inliers, 2)
    assert np.median(np.linalg.norm(errors_px, axis=1)) < 1


def test_bad_arguments_are_named(small):
    with pytest.raises(ValueError, match="retrieval='bag': choose from"):
        small.rerun(retrieval="bag")
    with pytest.raises(ValueError, match="k=0"):
        tk.gates.recall(small, k=0)
    with pytest.raises(ValueError, match="result is a Map"):
        tk.gates.recall(small.maps[0])
