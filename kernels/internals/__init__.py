"""Everything that depends on Taichi's private parts, and so on its exact version.

It buys speed and lets us share Taichi with the user. It changes no result, but for the order
in which a `simd_kernel` rounds.
"""
