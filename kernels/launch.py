"""`@kernel` is `@ti.kernel` with a quicker start and launch, whatever `ti.init` was given."""

from typecv_tk.kernels.internals.launching import kernel, simd_kernel

__all__ = ["kernel", "simd_kernel"]
