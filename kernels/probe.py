"""A kernel that shows that a device works, with the one optional feature that images need."""

import taichi as ti

from typecv_tk.kernels.launch import kernel
from typecv_tk.kernels.types import Array, f32, u8


@kernel
def square_roots(values: Array[u8], roots: Array[f32]):
    for i in values:
        roots[i] = ti.sqrt(f32(values[i]))
