"""The CPU backend on all cores and on two: python -m tests.benchmarks.cores FOLDER"""

import os
import subprocess
import sys

if __name__ == "__main__":
    cores = sorted(os.sched_getaffinity(0))
    for allowed in (cores, cores[:2]):
        os.sched_setaffinity(0, allowed)
        print(f"{len(allowed)} cores", flush=True)
        command = [sys.executable, "-m", "tests.benchmarks.reconstruct", sys.argv[1]]
        subprocess.run(command, env=os.environ | {"TYPECV_BACKEND": "cpu"}, check=True)
