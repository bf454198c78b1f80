"""Keeps finished PTX in Taichi's disk cache, so that a process on CUDA starts seconds sooner.

Taichi caches a kernel as raw LLVM IR, and every process optimises and lowers it again. Here each
file is rewritten once, as a module that holds Taichi's own PTX for it as inline assembly, which
LLVM only copies. Taichi gives PTX away only by printing it into the working directory, so this is
done by other processes. If they fail, the files stay as they were.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import taichi as ti

from typecv_tk.kernels.internals.kernel_files import KernelFile, is_whole

# Fewer kernels than this load sooner than a worker starts.
_KERNELS_PER_WORKER = 5
_MAX_WORKERS = 8
_PATIENCE_S = 120


def finish_kernels(folder: Path, tag: str, cores: int) -> None:
    """Rewrites the cached kernels whose names begin with `tag`, if enough of them are new."""
    stamp = folder / f"{tag}.stamp"
    with contextlib.suppress(OSError):
        since = stamp.stat().st_mtime if stamp.exists() else 0
        new = (file for file in folder.resolve().glob("*.tic") if file.stat().st_mtime > since)
        raw = [file for file in new if _is_raw(file.read_bytes(), tag)]
        if count := min(len(raw) // _KERNELS_PER_WORKER, _MAX_WORKERS, cores):
            raw.sort(key=lambda file: file.stat().st_size)
            _run_workers([raw[first::count] for first in range(count)])
            stamp.touch()


def as_assembly(kernel: KernelFile, ptx: bytes) -> KernelFile:
    """LLVM writes the first directives of the PTX anew, and Taichi looks for each task's name."""
    body = ptx[ptx.index(b"\n", ptx.index(b".address_size")) :].rstrip(b"\0")
    escaped = re.sub(rb'[\\"\n]', lambda found: b"\\%02X" % found[0][0], body)
    lines = [*re.findall(rb"^target .*", kernel.code, re.MULTILINE), b'module asm "%s"' % escaped]
    lines += [f"declare void @{name}()".encode() for name in kernel.task_names]
    return kernel._replace(code=b"\n".join(lines))


def _is_raw(content: bytes, tag: str) -> bool:
    return f"@{tag}".encode() in content and b"\nmodule asm " not in content and is_whole(content)


def _run_workers(shares: Sequence[Sequence[Path]]) -> None:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    environment = {name: value for name, value in environment.items() if name[:3] != "TI_"}
    with contextlib.ExitStack() as stack, contextlib.suppress(subprocess.TimeoutExpired):
        workers = []
        for files in shares:
            worker = subprocess.Popen(
                [sys.executable, "-m", __name__, *files],
                cwd=stack.enter_context(tempfile.TemporaryDirectory()),
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        for worker in workers:
            worker.wait(_PATIENCE_S)


@ti.kernel
def _carrier(number: ti.template()):  # type: ignore[valid-type]
    print(number)


def _loader(count: int) -> Callable[[bytes], bytes]:
    """A function, good for `count` calls, that loads LLVM IR on the GPU and gives its PTX.

    It puts the IR into the cache file of a trivial kernel, and launches that with no task to run.
    """
    settings = {"offline_cache_file_path": str(Path.cwd()), "enable_fallback": False}
    ti.init(ti.cuda, **settings)
    for number in range(count):
        _carrier(number)
    ti.init(ti.cuda, **settings, print_kernel_asm=True)
    files = {_instance(KernelFile.read(file)): file for file in Path.cwd().glob("*.tic")}
    numbers = iter(range(count))

    def load(code: bytes) -> bytes:
        number = next(numbers)
        carrier = KernelFile.read(files[number])
        carrier.facts["compiled_data"]["tasks"] = []
        files[number].write_bytes(carrier._replace(code=code).content())
        _carrier(number)
        return max(Path.cwd().glob("*.ptx")).read_bytes()

    return load


def _instance(kernel: KernelFile) -> int:
    return int(re.findall(r"_c\d+_(\d+)", kernel.task_names[0])[0])


def _rewrite(files: Sequence[Path]) -> None:
    load = _loader(2 * len(files))
    for file in files:
        raw = KernelFile.read(file)
        finished = as_assembly(raw, load(raw.code))
        # This proves the new file, and leaves its machine code in the driver's own cache.
        ptx = load(finished.code)
        if all(f".entry {name}(".encode() in ptx for name in raw.task_names):
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(finished.content())
            draft.replace(file)


if __name__ == "__main__":
    _rewrite([Path(name) for name in sys.argv[1:]])
