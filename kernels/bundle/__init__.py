"""Bundle adjustment, with the points eliminated by the Schur complement.

The unknowns that remain come in blocks of six, of the kinds in `observation`. A view has any number
of blocks, its own or shared, and each adds its step to that view's pose, lens or shutter motion.
Their Hessian U is sparse: it has an entry for two blocks that meet in a view or in a prior.

A link joins a block to a point that it sees; its terms are the observations that do so. With
V = L Lᵀ a point's damped Hessian and W a link's cross Hessian, a link holds Z = W L⁻ᵀ, and the
reduced system is S = U − Σ Z Zᵀ.

Links lie in order of block, then point, and are summed in chunks. Every sum has a fixed order, so
a solve repeats bit for bit.
"""
