import shutil
from pathlib import Path

from tests.unit.test_runtime import python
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
import typecv_tk.kernels
typecv_tk.kernels.__path__[:] = [{folder!r}]
from typecv_tk.kernels import scaling, types
from typecv_tk.runtime import download, upload
tk.init()
for element, extra in [(types.i32, 0), (types.f32, 0), (types.i32, 1)]:
    values = upload([5], element)
    scaling.scale(values, extra)
    print(download(values)[0])
"""


def test_a_cached_kernel_is_not_translated_until_its_source_changes(backend, tmp_path):
    folder = shutil.copytree(Path(kernels.__file__).parent, tmp_path / "kernels")
    (folder / "scaling.py").write_text(KERNEL)

    def printed(factor):
        (folder / "factor.py").write_text(f"FACTOR = {factor}")
        program, cache = PROGRAM.format(folder=str(folder)), str(tmp_path / "cache")
        ran = python(program, TYPECV_BACKEND=backend, TI_OFFLINE_CACHE_FILE_PATH=cache)
        assert not ran.stderr
        return " ".join(ran.stdout.split())

    assert printed(2) == "translated 10 translated 10.0 translated 11"
    assert printed(2) == "10 10.0 11"
    assert printed(30) == "translated 150 translated 150.0 translated 151"
    for file in (tmp_path / "cache").glob("*.tic"):
        file.write_bytes(file.read_bytes()[:100])
    assert printed(30) == "translated 150 translated 150.0 translated 151"
