"""The machinery of bundle adjustment; `kernels.bundle` explains blocks, links and chunks."""
