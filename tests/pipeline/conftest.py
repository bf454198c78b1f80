import pytest

import typecv_tk as tk


@pytest.fixture(scope="session")
def videos():
    """orbit, ascent, lateral and tower."""
    return tk.samples.videos()


@pytest.fixture(scope="session")
def result(videos):
    return tk.reconstruct(videos, progress=False)
