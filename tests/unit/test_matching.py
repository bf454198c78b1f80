import numpy as np
import pytest

import typecv_tk as tk
from tests.reference import features as reference
from typecv_tk.features import matching, retrieval
from typecv_tk.features.retrieval import vocabulary


def near_words(count, seed, word_count=200):
    """Descriptors with the spread of real ones, and rivals at every distance."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(count, 128)) * rng.uniform(0, 12, (count, 1))
    return np.clip(rng.choice(vocabulary()[:word_count], count) + noise, 0, 255).astype(np.uint8)


def uniform(count, seed):
    return np.random.default_rng(seed).integers(0, 256, (count, 128), np.uint8)


def extremes(count, seed):
    """The largest sums, with many ties, in so few axes that sketches are tight."""
    bits = np.random.default_rng(seed).integers(0, 2, (count, 8), np.uint8)
    return np.repeat(255 * bits, 16, axis=1)


@pytest.mark.parametrize("make", [near_words, uniform, extremes])
@pytest.mark.parametrize(("ratio", "mutual"), [(0.8, True), (0.98, False), (1, True), (1, False)])
def test_matches_equal_brute_force(backend, make, ratio, mutual):
    a, b = make(203, 0), make(300, 1)
    b[::31] = a[:10]
    found = tk.match(a, b, ratio=ratio, mutual=mutual)
    assert found.dtype == np.int32
    assert len(found) > 0
    np.testing.assert_array_equal(found, reference.match(a, b, ratio, mutual))


def test_the_ratio_test_is_strict(backend):
    a, b = np.zeros((1, 128), np.uint8), np.zeros((2, 128), np.uint8)
    b[:, 0] = 100, 50
    assert len(tk.match(a, b, ratio=0.5)) == 0
    assert tk.match(a, b, ratio=0.5000001).tolist() == [[0, 1]]


@pytest.mark.parametrize("split", [False, True])
def test_many_pairs_equal_brute_force(backend, monkeypatch, split):
    if split:
        monkeypatch.setattr(matching, "_BLOCK_ROWS", 200)
        monkeypatch.setattr(matching, "_CPU_LAUNCH_DISTANCES", 300_000)
        monkeypatch.setattr(matching, "_GPU_LAUNCH_DISTANCES", 300_000)
    sets = [near_words(count, count, 90) for count in (129, 0, 1, 128, 2, 77)]
    pairs = np.random.default_rng(0).permutation(list(np.ndindex(6, 6)))
    finished = []
    found = matching.match_pairs(sets, pairs, advance=finished.append)
    assert sum(finished) == len(pairs)
    for (a, b), rows in zip(pairs, found, strict=True):
        np.testing.assert_array_equal(rows, reference.match(sets[a], sets[b]))


def test_empty_in_empty_out():
    assert tk.match([], uniform(3, 0)).shape == (0, 2)
    assert matching.match_pairs([], np.zeros((0, 2), int)) == []
    assert retrieval.cosines(retrieval.word_vectors([uniform(3, 0)]), np.arange(0)).shape == (0, 1)


def test_bytes_may_come_in_any_dtype_or_stride():
    a, b = near_words(50, 0, 40), near_words(60, 1, 40)
    expected = tk.match(a, b)
    np.testing.assert_array_equal(tk.match(a.astype(np.float32), np.asfortranarray(b)), expected)
    np.testing.assert_array_equal(tk.match(np.asfortranarray(a), np.asfortranarray(b)), expected)


def test_bad_arguments_are_named():
    good = uniform(3, 0)
    with pytest.raises(ValueError, match="b has shape"):
        tk.match(good, good[:, :64])
    with pytest.raises(ValueError, match="a holds values that are not bytes"):
        tk.match(good / 512, good)
    with pytest.raises(ValueError, match=r"ratio=1\.5"):
        tk.match(good, good, ratio=1.5)


def similarity(describe, images):
    return retrieval.cosines(describe(images), np.arange(len(images)))


def test_word_similarity_matches_the_oracle(backend):
    sets = [near_words(count, count, 512) for count in (150, 0, 90, 1, 200)]
    found = similarity(retrieval.word_vectors, sets)
    np.testing.assert_allclose(found, reference.word_similarity(sets, vocabulary()), atol=1e-5)
    np.testing.assert_array_equal(found, found.T)
    np.testing.assert_array_equal(similarity(retrieval.word_vectors, sets[::-1]), found[::-1, ::-1])


def test_vlad_similarity_matches_the_oracle(backend, monkeypatch):
    monkeypatch.setattr(retrieval, "_CPU_LAUNCH_PRODUCTS", 50_000)
    monkeypatch.setattr(retrieval, "_IMAGES_PER_LAUNCH", 2)
    sets = [near_words(count, count, 512) for count in (150, 0, 90, 1, 200)]
    found = similarity(retrieval.vlad_vectors, sets)
    np.testing.assert_allclose(found, reference.vlad_similarity(sets, vocabulary()[::8]), atol=1e-5)
    np.testing.assert_array_equal(similarity(retrieval.vlad_vectors, sets[::-1]), found[::-1, ::-1])


def test_thumbnail_similarity_is_the_correlation_at_any_size(backend):
    small = np.random.default_rng(0).integers(0, 256, (3, 16, 16), np.uint8)
    images = [np.kron(image, np.ones((n + 1, 3), np.uint8)) for n, image in enumerate(small)]
    found = similarity(retrieval.thumbnail_vectors, [*images, np.full((9, 40), 77, np.uint8)])
    np.testing.assert_allclose(found[:3, :3], np.corrcoef(small.reshape(3, -1)), atol=1e-5)
    assert not found[3].any()


def test_the_vocabulary_has_512_distinct_words():
    assert vocabulary().dtype == np.uint8
    assert np.unique(vocabulary(), axis=0).shape == (512, 128)
