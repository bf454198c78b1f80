"""What the choice of pairs and cameras is worth: python -m tests.benchmarks.retrieval FOLDER...

Recall is against every pair for up to 60 queries.
"""

import sys
from pathlib import Path

import typecv_tk as tk
from tests.benchmarks.reconstruct import summary

for folder in map(Path, sys.argv[1:]):
    result = tk.reconstruct(folder, progress=False)
    figures = tk.gates.recall(result, max_queries=60, progress=False).at(10)
    print(folder.name, "recall at 10:", {name: round(value, 3) for name, value in figures.items()})
    print(f"  defaults: {summary(result, folder)}")
    for setting in ("expansion", "shared_camera"):
        print(f"  {setting}: {summary(result.rerun(progress=False, **{setting: True}), folder)}")
