"""One JupyterLab, one browser, one kernel and one small reconstruction serve every test here."""

import os
import shutil

import pytest

import typecv_tk as tk
from tests.browser import harness


@pytest.fixture(scope="session")
def _jupyter():
    if not harness.CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with harness.open_notebook() as notebook:
        yield notebook


@pytest.fixture
def notebook(_jupyter):
    """A `harness.Notebook`. The test fails if a widget's callback raises."""
    yield _jupyter
    _jupyter.run("pass")
    errors = _jupyter.callback_errors()
    assert not errors, "\n".join(errors)


@pytest.fixture(scope="session")
def footage(_jupyter):
    """Two videos of the rock and one of the tower. The kernel has them as `videos`."""
    paths = [_jupyter.folder / name for name in (harness.ODD_NAME, "lateral.mp4", "tower.mp4")]
    samples = tk.samples.videos(names=["ascent", "lateral", "tower"])
    for sample, path in zip(samples, paths, strict=True):
        shutil.copy(sample, path)
    _jupyter.run(f"videos = {[path.name for path in paths]}")
    return paths


@pytest.fixture(scope="session")
def result(_jupyter, footage):
    """Puts the reconstruction of `footage` in the kernel, as `result`."""
    _jupyter.run("result = tk.reconstruct(videos, max_features=512)")
