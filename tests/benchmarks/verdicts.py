"""Whether verdicts are honest, over seeded scenes: python -m tests.benchmarks.verdicts [FIRST END]

A map is wrong if a focal length is 5% off, or a view 5% of the path's radius.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import typecv_tk as tk
from tests.reference.footage import center_errors
from tests.reference.spoilt import seeded_case

OUTCOMES = ("right, good", "right, uncertain", "wrong, uncertain", "wrong, good", "no map")


def judged(case, result):
    """An outcome for each map, with its figures."""
    for number, found in enumerate(result.maps):
        center = center_errors(result, [case.take], number).max()
        focal = max(abs(view.camera.fx / case.camera.fx - 1) for view in found.views)
        sigmas = np.max([(view.focal_sigma, view.center_sigma) for view in found.views], axis=0)
        radius = np.sqrt(np.var([view.pose.center for view in found.views], axis=0).sum())
        yield (
            f"{'right' if max(center, focal) < 0.05 else 'wrong'}, {found.verdict}",
            f"{len(found.views)} views, focal {focal:.3f} (σ {sigmas[0]:.3f}), centre {center:.3f}"
            f" (σ {sigmas[1] / radius:.3f}) {[doubt.kind for doubt in found.doubts]}",
        )
    if not result.maps:
        yield "no map", result.sources[0].tag


if __name__ == "__main__":
    counts = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(*map(int, sys.argv[1:] or (2000, 2210))):
            case = seeded_case(seed, Path(folder))
            for outcome, figures in judged(case, tk.reconstruct(case.take, progress=False)):
                scene = f"{seed} {case.path}, {case.camera.model}, {case.movers} movers"
                print(f"{scene}: {outcome}: {figures}")
                counts[case.path][outcome] += 1
    counts["all"] = sum(counts.values(), Counter())
    print(f"| Path | {' | '.join(OUTCOMES)} |")
    for path, own in counts.items():
        print(f"| {path} | {' | '.join(str(own[outcome]) for outcome in OUTCOMES)} |")
