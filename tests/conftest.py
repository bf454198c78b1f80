"""Fixtures for every test: the backends to run on, and the data sets."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import typecv_tk as tk

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=20,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# Kernels are tested on each of these, and pipelines on the first.
BACKENDS = os.environ.get("TYPECV_TEST_BACKENDS", "cpu,vulkan").split(",")
os.environ["TYPECV_BACKEND"] = BACKENDS[0]


@pytest.fixture(params=BACKENDS)
def backend(request):
    """Runs a test once on each backend."""
    try:
        tk.init(request.param)
    except tk.DeviceError as error:
        if os.environ.get("CI") or "TYPECV_TEST_BACKENDS" in os.environ:
            raise
        pytest.skip(str(error))
    return request.param


def pytest_collection_modifyitems(items):
    """Group the tests by backend, since every change of backend compiles the kernels again."""

    def backend_index(item):
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        return BACKENDS.index(parameters.get("backend", BACKENDS[0]))

    items.sort(key=backend_index)


@pytest.fixture(scope="session")
def data():
    """The folder of test sets with ground truth."""
    if "TYPECV_DATA" not in os.environ:
        pytest.skip("TYPECV_DATA does not name the test sets")
    return Path(os.environ["TYPECV_DATA"])
