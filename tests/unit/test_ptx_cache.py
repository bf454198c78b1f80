"""Cached kernels for CUDA become finished PTX, and give the bits that they gave before."""

import re

import pytest

from tests.reference.processes import python
from typecv_tk.kernels.internals.kernel_files import KernelFile, is_whole
from typecv_tk.kernels.internals.ptx_cache import as_assembly

FINGERPRINT = "from tests.reference.fingerprint import fingerprint; print(fingerprint())"


def test_ptx_survives_as_inline_assembly(tmp_path):
    body = b'\n\n.visible .entry blur()\n{\n\t.pragma "nounroll"; // a \\ b\n}\n'
    facts = {"compiled_data": {"tasks": [{"name": "blur"}]}}
    raw = KernelFile(b"TIC", facts, b'target triple = "nvptx64"\ndefine void @blur() {}')
    file = tmp_path / "kernel.tic"
    file.write_bytes(as_assembly(raw, b".version 6.3\n.address_size 64" + body + b"\0").content())
    target, assembly, declaration = KernelFile.read(file).code.split(b"\n")
    assert (target, declaration) == (b'target triple = "nvptx64"', b"declare void @blur()")
    (quoted,) = re.fullmatch(rb'module asm "([^"]*)"', assembly).groups()
    assert re.sub(rb"\\(..)", lambda found: bytes.fromhex(found[1].decode()), quoted) == body
    assert is_whole(file.read_bytes())


def test_finished_kernels_give_the_same_bits(backend, tmp_path):
    if backend != "cuda":
        pytest.skip("only CUDA has PTX")
    settings = {"TYPECV_BACKEND": "cuda", "TI_OFFLINE_CACHE_FILE_PATH": str(tmp_path)}
    first, second = (python(FINGERPRINT, **settings) for _ in range(2))
    assert first.stdout and first.stdout == second.stdout
    ours = [code for file in tmp_path.glob("*.tic") if b"@typecv" in (code := file.read_bytes())]
    assert ours and all(b"module asm" in code for code in ours)
