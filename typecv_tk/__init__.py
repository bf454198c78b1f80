"""Motion and 3D vision on Taichi kernels. `__init__.pyi` lists the public names."""

import os
import warnings
import zlib  # noqa: F401  # if pycolmap is the first to load it, compressing corrupts the heap

import lazy_loader

from typecv_tk.kernels.internals import forks as _forks  # noqa: F401  # watches from now on

# Taichi reads both as it starts: no banner, and no version report over the network.
os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "False"
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# From Python 3.12 on, compiling one of its docstrings prints a warning.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*taichi")
# None of our kernels prints, so Taichi need not relay output in a notebook, nor announce that.
os.environ.setdefault("TI_ENABLE_PYBUF", "0")
# Taichi aborts as it loads if there is no HOME, as under some services and schedulers.
if os.name == "posix" and "HOME" not in os.environ:
    _home = os.path.expanduser("~")  # noqa: PTH111  # unchanged if the user has no home
    os.environ.setdefault("XDG_CACHE_HOME", os.devnull if _home == "~" else f"{_home}/.cache")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
