"""A kernel that needs every optional device feature that the others do."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.types import Array, f64, u8


@kernel
def square_roots(values: Array[u8], roots: Array[f64]):
    for i in values:
        roots[i] = ti.sqrt(f64(ti.i64(values[i]) << 40))
