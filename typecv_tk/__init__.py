"""Motion and 3D vision on Taichi kernels. `__init__.pyi` lists the public names."""

import os
import warnings

import lazy_loader

# Taichi reads both as it starts: no banner, and no version report over the network.
os.environ["ENABLE_TAICHI_HEADER_PRINT"] = "False"
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# From Python 3.12 on, compiling one of its docstrings prints a warning.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*taichi")
# No kernel prints, so Taichi need not relay their output in a notebook, nor announce that it does.
os.environ.setdefault("TI_ENABLE_PYBUF", "0")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
