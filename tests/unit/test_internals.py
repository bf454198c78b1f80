"""Taichi's private parts are used in one folder, and change no result."""

import ast
import re

import pytest

from tests.reference.fingerprint import fingerprint
from tests.reference.processes import ROOT, python

# Taichi's public API is what `ti` holds, less these; the rest are private members of its objects.
PRIVATE = re.compile(
    r"(ti|taichi)\.(lang|cfg|_(?!_version__)|types\.\w+_types?\b)|.*\.(_primal|arr|prog)$"
)
PLAIN = """
import taichi as ti
from typecv_tk import runtime
from typecv_tk.kernels import launch
from typecv_tk.runtime import arrays

def kernel(function):
    plain = ti.kernel(function)
    plain.is_plain = True
    return plain

def simd_kernel(function):
    plain = kernel(function)
    def call(*args):
        ti.cfg.real_matrix_scalarize = ti.cfg.arch != ti.cpu
        plain(*args)
        ti.cfg.real_matrix_scalarize = True
    return call

launch.kernel, launch.simd_kernel = kernel, simd_kernel
arrays.allocate = lambda sizes, element, cleared: ti.ndarray(element, sizes)
arrays.on_cuda = lambda: False  # so that Taichi makes the copies
ti.init(ti.{backend}, make_cpu_multithreading_loop=False, cfg_optimization=False)

from tests.reference.fingerprint import fingerprint
from typecv_tk.kernels.flow import filters
assert filters.take_in.is_plain
print(fingerprint())
"""


def private_uses(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            line = ast.unparse(node)
            if re.match(r"(from|import) taichi\b", line) and line != "import taichi as ti":
                yield line
        elif isinstance(node, ast.Attribute) and PRIVATE.match(name := ast.unparse(node)):
            yield name


def test_private_parts_stay_in_one_folder():
    uses = {
        (str(file.relative_to(ROOT)), use)
        for folder in ("kernels", "typecv_tk", "widgets")
        for file in (ROOT / folder).rglob("*.py")
        if file.parent != ROOT / "kernels/internals"
        for use in private_uses(file.read_text())
    }
    assert not uses


@pytest.mark.parametrize(
    "line", ["from taichi.lang import impl", "import taichi._lib", "ti.lang.impl", "f(x)._primal"]
)
def test_a_private_use_is_noticed(line):
    assert list(private_uses(line))


def test_plain_kernels_and_arrays_give_the_same_bits(backend):
    ran = python(PLAIN.format(backend=backend))
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines()[-1] == fingerprint()
