"""What an inner loop needs before Taichi's CPU backend will vectorise it.

It must not write to an array, since a store might change the array's own address: it fills a local
vector of `RUN` entries, which a second loop stores. And its indices must plainly not overflow.
"""

import taichi as ti

from typecv_tk.kernels.types import Template

RUN = 32


@ti.func
def bounded(index, limit: Template):
    """An index that is under `limit`, a power of two, in a form that shows the compiler so."""
    return index & (limit - 1)
