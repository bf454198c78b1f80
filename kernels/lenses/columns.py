"""A lens is one row of numbers, whatever its model.

With r the radius in the ideal plane, distortion multiplies by
(1 + R2 r² + R4 r⁴ + R6 r⁶ + R8 r⁸) / (1 + D2 r² + D4 r⁴ + D6 r⁶), and adds the tangential terms P1
and P2. MODEL is an index into `MODELS`.
"""

from typing import Any

import taichi as ti

from typecv_tk.kernels.types import f64

COUNT = 16
FX, FY, CX, CY, R2, R4, R6, R8, P1, P2, D2, D4, D6, WIDTH, HEIGHT, MODEL = range(COUNT)
Lens: Any = ti.types.vector(COUNT, f64)
