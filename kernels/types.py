"""Taichi's types, under names that mypy accepts as annotations.

Float literals are f32 in every kernel: start an f64 variable with `f64(0.0)`.
"""

from typing import Any

import taichi as ti


class _ArrayOf:
    """`Array2[f32]` annotates a two-dimensional device array of f32."""

    def __init__(self, ndim: int):
        self.ndim = ndim

    def __getitem__(self, element: Any) -> Any:
        return ti.types.ndarray(dtype=element, ndim=self.ndim)


Array: Any = _ArrayOf(1)
Array2: Any = _ArrayOf(2)
Array3: Any = _ArrayOf(3)
Template: Any = ti.template()

u8: Any = ti.u8
i32: Any = ti.i32
u32: Any = ti.u32
u64: Any = ti.u64
f32: Any = ti.f32
f64: Any = ti.f64

vec2i: Any = ti.types.vector(2, i32)
vec3i: Any = ti.types.vector(3, i32)
vec4i: Any = ti.types.vector(4, i32)

vec2: Any = ti.types.vector(2, f32)
vec3: Any = ti.types.vector(3, f32)
vec4: Any = ti.types.vector(4, f32)
mat3: Any = ti.types.matrix(3, 3, f32)

vec2d: Any = ti.types.vector(2, f64)
vec3d: Any = ti.types.vector(3, f64)
vec6d: Any = ti.types.vector(6, f64)
mat3d: Any = ti.types.matrix(3, 3, f64)
mat34d: Any = ti.types.matrix(3, 4, f64)
mat63d: Any = ti.types.matrix(6, 3, f64)
mat6d: Any = ti.types.matrix(6, 6, f64)
