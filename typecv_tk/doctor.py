"""`typecv doctor`: what works on this machine, and the remedy for what does not.

Each library and backend is tried in a process of its own, since a bad driver can end one.
"""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.metadata import version
from typing import Literal, NamedTuple

_PATIENCE_S = 120
_REINSTALL = "run `pip install --force-reinstall {}`"
_SYSTEM_FIRST = "if a system library is missing, run `apt install {}`; otherwise " + _REINSTALL
# For each: code that prints its version, and the remedy if that fails.
_LIBRARIES = {
    "Taichi": (
        "import typecv_tk, taichi; print(*taichi.__version__, sep='.')",
        _SYSTEM_FIRST.format("libx11-6", "taichi"),
    ),
    "OpenCV": (
        "import cv2; print(cv2.__version__)",
        _SYSTEM_FIRST.format("libgl1 libglib2.0-0", "opencv-python"),
    ),
    "video": (
        "import av; [av.Codec(name) for name in ('h264', 'hevc', 'vp9', 'libdav1d')]\n"
        "print('PyAV', av.__version__, 'with H.264, HEVC, VP9 and AV1')",
        _REINSTALL.format("--only-binary av av"),
    ),
    "photos": (
        "import PIL, pillow_heif; print('Pillow', PIL.__version__, 'with HEIC')",
        _REINSTALL.format("pillow pillow-heif"),
    ),
}
_BACKEND = "import typecv_tk as tk; print(tk.backend())"
_VULKAN_GPU = "from typecv_tk.runtime import vulkan; print(vulkan.has_capable_gpu())"
_VIEWS = (
    "import typecv_tk as tk; from importlib.metadata import version; tk.widgets.Lab\n"
    "print('JupyterLab', version('jupyterlab'), 'and ipywidgets', version('ipywidgets'))"
)
_ENABLED_EXTENSIONS = """
from jupyter_core.paths import jupyter_path
from jupyterlab.commands import get_app_dir
from jupyterlab_server.config import get_page_config
config = get_page_config(jupyter_path("labextensions"), get_app_dir() + "/settings")
names = {extension["name"] for extension in config["federated_extensions"]}
print(*names.difference(config.get("disabledExtensions", ())))
"""
# The browser's half of each widget library, and the package that brings it.
_EXTENSIONS = {
    "@jupyter-widgets/jupyterlab-manager": "jupyterlab_widgets",
    "anywidget": "anywidget",
    "jupyter-threejs": "pythreejs",
}
_KERNEL = """
import subprocess, sys
from jupyter_client import KernelManager
python = KernelManager(kernel_name="python3").format_kernel_cmd()[0]
prefix = subprocess.check_output([python, "-c", "import sys; print(sys.prefix)"], text=True)
if prefix.strip() != sys.prefix:
    sys.exit(f"notebooks would run in another environment, {prefix.strip()}")
print("notebooks run in this environment")
"""


class Finding(NamedTuple):
    state: Literal["ok", "note", "FAULT"]
    subject: str
    text: str
    remedy: str = ""


def main() -> int:
    """Print each finding. Gives 1 if there is a fault, and otherwise 0."""
    has_fault = False
    for state, subject, text, remedy in findings():
        print(f"{state:7}{subject:12}{text}", flush=True)
        if remedy:
            print(f"{'':19}remedy: {remedy}", flush=True)
        has_fault |= state == "FAULT"
    return int(has_fault)


def findings() -> Iterator[Finding]:
    yield Finding("ok", "typecv-tk", f"{version('typecv-tk')}, Python {platform.python_version()}")
    libraries = []
    for name, (code, remedy) in _LIBRARIES.items():
        libraries.append(_tried(name, code, remedy))
        yield libraries[-1]
    if any(library.state == "FAULT" for library in libraries):
        yield Finding("note", "the rest", "not checked until the libraries load")
        return
    yield from _backend()
    yield _tried("widgets", _VIEWS, _REINSTALL.format("jupyterlab ipywidgets anywidget pythreejs"))
    yield from _extensions()
    remedy = f"run `jupyter kernelspec remove python3`, then `{sys.executable} -m ipykernel"
    yield _tried("kernel", _KERNEL, f"{remedy} install --sys-prefix`")


def _backend() -> Iterator[Finding]:
    backend = _tried("backend", _BACKEND, "mend that, or unset TYPECV_BACKEND or set it to cpu")
    yield backend
    nvidia = _nvidia_gpu()
    if backend.text == "cuda":
        yield Finding("ok", "device", nvidia or "an NVIDIA GPU")
    elif backend.text == "vulkan":
        if _tried("device", _VULKAN_GPU, "").text == "True":
            yield Finding("ok", "device", "a Vulkan GPU with f64 and i64")
        else:
            text = "a software Vulkan device, or one without f64: maps need the cpu backend"
            yield Finding("note", "device", text, "unset TYPECV_BACKEND")
    elif backend.text == "cpu":
        yield Finding("ok", "device", f"{platform.machine()} processor, {os.cpu_count()} cores")
        if nvidia:
            remedy = "unset TYPECV_BACKEND and CUDA_VISIBLE_DEVICES, or update the NVIDIA driver"
            yield Finding("note", "GPU", f"not in use: {nvidia}", remedy)
        else:
            remedy = "if there is one, install its NVIDIA or Vulkan driver and unset TYPECV_BACKEND"
            yield Finding("note", "GPU", "none in use; everything works, but more slowly", remedy)


def _nvidia_gpu() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    works, text = _run("nvidia-smi", "--query-gpu=name,memory.total", "--format=csv,noheader")
    return "; ".join(text.splitlines()) if works else ""


def _extensions() -> Iterator[Finding]:
    enabled = _tried("extensions", _ENABLED_EXTENSIONS, _REINSTALL.format("jupyterlab"))
    if enabled.state == "FAULT":
        yield enabled
        return
    for name, package in _EXTENSIONS.items():
        if name in enabled.text.split():
            yield Finding("ok", "extension", name)
        else:
            remedy = f"run `jupyter labextension enable {name}`, or {_REINSTALL.format(package)}"
            yield Finding("FAULT", "extension", f"{name} is disabled or missing", remedy)


def _tried(subject: str, code: str, remedy: str) -> Finding:
    # -P leaves out the working folder, whose files might shadow a library.
    works, text = _run(sys.executable, "-P", "-c", code)
    last_line = text.rpartition("\n")[2]
    if works:
        return Finding("ok", subject, last_line)
    return Finding("FAULT", subject, last_line, remedy)


def _run(*command: str) -> tuple[bool, str]:
    """Whether the command ended well, and its output or its complaint."""
    try:
        ran = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_S
        )
    except subprocess.TimeoutExpired:
        return False, f"no answer in {_PATIENCE_S} s"
    if ran.returncode == 0:
        return True, ran.stdout.strip()
    return False, ran.stderr.strip() or f"it ended with status {ran.returncode}"
