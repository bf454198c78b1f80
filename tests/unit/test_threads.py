import numpy as np
import pytest

from typecv_tk import threads


@pytest.mark.parametrize("shape", [(0,), (5,), (300_001,), (300_001, 2)])
def test_take_is_indexing(shape):
    rng = np.random.default_rng(0)
    values, indices = rng.random((1000, 3), np.float32), rng.integers(0, 1000, shape, np.int32)
    taken = threads.take(values, indices)
    assert taken.dtype == values.dtype and np.array_equal(taken, values[indices])


def test_an_error_on_a_thread_is_raised():
    with pytest.raises(IndexError):
        threads.take(np.zeros(5), np.arange(300_000))
