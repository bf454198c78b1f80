"""Bundle adjustment, with the points eliminated by the Schur complement.

The unknowns that remain come in blocks of six: the free poses (rotation, centre), then the free
lenses (focal, aspect, cx, cy, k1, k2). A link joins a block to a point that it sees; its terms are
the observations that do so. With V = L Lᵀ a point's damped Hessian and W a link's cross Hessian,
a link holds Z = W L⁻ᵀ, and the reduced system is S = U − Σ Z Zᵀ.

Links lie in order of block, then point, and are summed in chunks. Every sum has a fixed order, so
a solve repeats bit for bit.
"""
