import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import typecv_tk as tk
from tests.reference.processes import python
from typecv_tk.kernels.types import f64, i32, mat34d, u8, vec3
from typecv_tk.runtime import Resident, download, upload, upload_joined, zeros


@pytest.mark.parametrize(
    ("element", "shape"),
    [(u8, (7,)), (i32, (2, 3)), (f64, (5,)), (vec3, (4, 3)), (mat34d, (2, 3, 4))],
)
def test_arrays_go_and_come_back(backend, element, shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    assert np.array_equal(download(upload(values, element)), values)
    assert not download(zeros(9, element)).any()


def test_parts_are_joined(backend):
    parts = [np.arange(6).reshape(2, 3).T, np.zeros((0, 3), int), np.array([7])]
    assert download(upload_joined(parts, i32)).tolist() == [0, 3, 1, 4, 2, 5, 7]


def test_resident_arrays_are_uploaded_once_and_outlive_a_change_of_backend(backend):
    resident = Resident((np.arange(3), i32))
    assert resident.on_device[0] is resident.on_device[0]
    tk.init("cpu")
    assert download(resident.on_device[0]).tolist() == [0, 1, 2]


def test_init_is_safe_to_repeat(backend):
    array = upload([1, 2], i32)
    tk.init(backend)
    tk.init()
    assert tk.backend() == backend
    assert download(array).tolist() == [1, 2]


def test_dropped_arrays_are_freed(backend):
    """A software device keeps its arrays in this process, where a leak shows."""

    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    values = np.ones((2**20, 3), np.float32)
    upload(values, vec3)
    before = resident_bytes()
    for _ in range(60):
        upload(values, vec3)
    assert resident_bytes() - before < 30 * values.nbytes


def test_calls_from_several_threads(backend):
    pixels = np.random.default_rng(0).uniform(0, 400, (20, 2))
    with ThreadPoolExecutor(3) as pool:
        shifts = pool.map(lambda dx: tk.homography(pixels, pixels + dx).matrix[0, 2], range(6))
        assert list(shifts) == pytest.approx(range(6), abs=1e-3)


def test_starting_prints_nothing_and_auto_passes_over_software_vulkan():
    ran = python(
        "print(tk.backend())",
        TYPECV_BACKEND="",
        CUDA_VISIBLE_DEVICES="",
        VK_DRIVER_FILES="",
        VK_ICD_FILENAMES="/usr/share/vulkan/icd.d/lvp_icd.x86_64.json",
    )
    assert (ran.stdout, ran.returncode) == ("cpu\n", 0)


def test_a_backend_asked_for_by_name_is_never_swapped():
    ran = python("tk.sift([[0.0] * 64] * 64)", TYPECV_BACKEND="cuda", CUDA_VISIBLE_DEVICES="")
    assert "DeviceError: backend='cuda' cannot start" in ran.stderr


def test_ti_arch_does_not_move_the_backend(backend):
    code = "import os, taichi as ti; print(tk.backend(), ti.cfg.arch == getattr(ti, tk.backend()))"
    other = "vulkan" if backend == "cpu" else "x64"
    ran = python(f"{code}; print(os.environ['TI_ARCH'])", TYPECV_BACKEND=backend, TI_ARCH=other)
    assert ran.stdout.split() == [backend, "True", other], ran.stderr


def test_an_unknown_backend_is_named():
    with pytest.raises(ValueError, match="backend='metal': choose from"):
        tk.init("metal")


def test_running_out_of_memory_says_what_to_lower(backend):
    if backend != "cuda":
        pytest.skip("the others would take the host's memory")
    with pytest.raises(tk.DeviceError, match=r"no memory left.*lower analysis_edge"):
        zeros(2**31 - 1, mat34d)
    assert download(upload([1, 2], i32)).tolist() == [1, 2]
