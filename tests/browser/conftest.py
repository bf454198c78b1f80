"""One JupyterLab, one browser and one kernel serve every test here."""

import os

import pytest


@pytest.fixture(scope="session")
def _jupyter():
    if not os.environ.get("CI"):
        pytest.importorskip("playwright")
    from tests.browser import harness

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
