import numpy as np
import pytest

import typecv_tk as tk
from tests.reference import flow as oracle
from tests.reference.alignments import (
    ALGORITHMS,
    IMAGE,
    PAIRINGS,
    START,
    TRUTHS,
    cut,
    partly_hidden,
)
from tests.reference.flow import corner_error_px


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_one_step_is_the_oracles(backend, algorithm):
    template, truth = cut("affine")
    start = truth + np.array([[0.003, -0.002, 0.3], [0.001, 0.004, -0.4], [0, 0, 0]])
    plain = {"levels": 1, "iterations": 1, "gain_bias": False, "loss": "squared"}
    found = tk.align(template, IMAGE, algorithm=algorithm, initial=start, **plain)
    expected = oracle.affine_step(template, IMAGE, start, algorithm.startswith("inverse"))
    # The additive inverse step is the compositional one only to first order.
    bound = 0.01 if algorithm == "inverse_additive" else 1e-3
    assert corner_error_px(found.matrix, expected, template.shape) < bound
    assert not found.converged


@pytest.mark.parametrize(("warp", "algorithm"), PAIRINGS)
def test_every_pairing_recovers_a_known_warp(backend, warp, algorithm):
    template, truth = cut(warp)
    template += np.random.default_rng(0).normal(0, 0.005, template.shape)
    found = tk.align(template, IMAGE, warp=warp, algorithm=algorithm, initial=START)
    assert found.converged
    assert corner_error_px(found.matrix, truth, template.shape) < 0.02
    np.testing.assert_array_equal(found.history.matrix[-1], found.matrix)
    assert found.history.residual[-1] == found.residual
    assert (found.history.level[0], found.history.level[-1]) == (3, 0)


@pytest.mark.parametrize("hidden_in", ["template", "image"])
@pytest.mark.parametrize(("warp", "algorithm"), PAIRINGS)
def test_a_fifth_may_be_hidden_while_the_gain_changes(warp, algorithm, hidden_in):
    for template, image, truth, gain in partly_hidden(warp, hidden_in):
        found = tk.align(template, image, warp=warp, algorithm=algorithm, initial=START)
        assert found.converged
        assert corner_error_px(found.matrix, truth, template.shape) < 0.05
        np.testing.assert_allclose((found.gain, found.bias), (gain, 0.05), atol=0.01)


def test_huber_and_a_mask_each_beat_plain_least_squares(backend):
    template, truth = cut("affine")
    template[:40, :50], mask = IMAGE[:40, :50], np.ones(template.shape, bool)
    mask[:40, :50] = False
    plain, huber, masked = (
        corner_error_px(
            tk.align(template, IMAGE, initial=START, **settings).matrix, truth, mask.shape
        )
        for settings in ({"loss": "squared"}, {"loss": "huber"}, {"loss": "squared", "mask": mask})
    )
    assert masked < 0.01
    assert huber < 0.05 < plain / 2


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_half_of_the_template_may_lie_outside(algorithm):
    found = tk.align(
        IMAGE[:, :130], IMAGE[:, 65:], algorithm=algorithm, initial=[[1, 0, -60], [0, 1, 3]]
    )
    assert found.converged
    assert (
        corner_error_px(found.matrix, np.array([[1, 0, -65], [0, 1, 0], [0, 0, 1]]), (160, 130))
        < 0.02
    )
    assert found.overlap == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("algorithm", ALGORITHMS[::2])
def test_what_cannot_be_aligned_has_not_converged(algorithm):
    stripes = np.sin(np.indices((60, 60))[1] / 3)
    for template, image, initial in [
        (IMAGE, tk.samples.texture(size=(200, 160), seed=1), None),
        (IMAGE, 0 * IMAGE, None),
        (0 * IMAGE, IMAGE, None),
        (0 * IMAGE, 0 * IMAGE, None),
        (stripes, stripes, None),
        (IMAGE, IMAGE, [[1, 0, 500], [0, 1, 0]]),
    ]:
        found = tk.align(template, image, algorithm=algorithm, initial=initial)
        assert not found.converged
        assert np.isfinite(found.matrix).all()


@pytest.mark.parametrize(("name", "index"), [("boat", 2), ("leuven", 6)])
def test_photographs_reach_the_published_homography(data, name, index):
    folder = data / "affine-oxford" / name
    template, image = (tk.read_image(folder / f"img{i}.jpg") for i in (1, index))
    found = tk.align(template, image, warp="homography")
    assert found.converged
    assert corner_error_px(found.matrix, np.loadtxt(folder / f"H1to{index}p"), template.shape) < 1.5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"warp": "homography", "algorithm": "inverse_additive"}, "cannot serve warp='homography'"),
        ({"warp": "rigid"}, "warp='rigid'"),
        ({"template": IMAGE[:3]}, "template is 200×3"),
        ({"image": IMAGE * np.nan}, "image holds NaN"),
        ({"mask": 0 * IMAGE}, "mask is zero everywhere"),
        ({"mask": IMAGE[1:]}, "mask is 200×159 but template is 200×160"),
        ({"initial": np.eye(4)}, "initial has shape"),
        ({"initial": np.zeros((3, 3))}, "initial flattens"),
        ({"initial": TRUTHS["affine"], "warp": "translation"}, "initial is not of the family"),
    ],
)
def test_a_bad_argument_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        tk.align(**{"template": IMAGE, "image": IMAGE, **change})
