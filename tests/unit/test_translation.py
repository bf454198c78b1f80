import shutil
from pathlib import Path

import pytest

from tests.reference.processes import python
from typecv_tk import kernels

KERNEL = """
import taichi as ti
from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.types import Array, Template
from typecv_tk.kernels.factor import FACTOR

@kernel
def scale(values: Array[None], extra: Template):
    ti.static_print("translated")
    for i in values:
        values[i] = values[i] * FACTOR + extra
"""
PROGRAM = """
import typecv_tk.kernels.internals
typecv_tk.kernels.__path__[:] = [{folder!r}]
typecv_tk.kernels.internals.__path__[:] = [{folder!r} + "/internals"]
from typecv_tk.kernels import scaling, types
from typecv_tk.runtime import download, upload
tk.init()
for element, extra in [(types.i32, 0), (types.f32, 0), (types.i32, 1)]:
    values = upload([5], element)
    scaling.scale(values, extra)
    print(download(values)[0])
"""


COMPILED, CACHED = "translated 10 translated 10.0 translated 11", "10 10.0 11"


@pytest.fixture
def printed(backend, tmp_path):
    """Runs the program in a new process, with its cache in `tmp_path`."""
    folder = shutil.copytree(Path(kernels.__file__).parent, tmp_path / "kernels")
    (folder / "scaling.py").write_text(KERNEL)

    def run(factor=2):
        (folder / "factor.py").write_text(f"FACTOR = {factor}")
        program = PROGRAM.format(folder=str(folder))
        ran = python(program, TYPECV_BACKEND=backend, TI_OFFLINE_CACHE_FILE_PATH=str(tmp_path))
        assert (ran.returncode, ran.stderr) == (0, "")
        return " ".join(ran.stdout.split())

    return run


def test_a_cached_kernel_is_not_translated_until_its_source_changes(printed):
    assert printed() == COMPILED
    assert printed() == CACHED
    assert printed(30) == "translated 150 translated 150.0 translated 151"
    assert printed() == CACHED, "looking for damage must keep the sound kernels"


def test_a_damaged_cache_costs_one_compile_at_most(printed, tmp_path):
    def cut_short(file):
        file.write_bytes(file.read_bytes()[:100])

    def zero_the_middle(file):
        content = file.read_bytes()
        file.write_bytes(content[:100] + bytes(100) + content[200:])

    (tmp_path / "ticache.lock").touch()
    assert printed() == COMPILED
    for number, file in enumerate(tmp_path.glob("*.tic")):
        (cut_short, zero_the_middle, Path.unlink)[number % 3](file)
    assert [printed(), printed()] == [COMPILED, CACHED]
    cut_short(tmp_path / "ticache.tcb")
    assert [printed(), printed()] == [COMPILED, CACHED]


def test_a_home_that_cannot_be_written_to_costs_only_time(backend, tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder in it
    unset = dict.fromkeys(["XDG_CACHE_HOME", "TI_OFFLINE_CACHE_FILE_PATH"])
    home = str(tmp_path / "file")
    ran = python("print(tk.backend())", TYPECV_BACKEND=backend, HOME=home, **unset)
    assert (ran.returncode, ran.stdout) == (0, f"{backend}\n")
    assert "set TI_OFFLINE_CACHE_FILE_PATH" in ran.stderr


def test_no_home_is_needed():
    ran = python("print(tk.backend())", TYPECV_BACKEND="cpu", HOME=None, XDG_CACHE_HOME=None)
    assert (ran.returncode, ran.stdout) == (0, "cpu\n")
