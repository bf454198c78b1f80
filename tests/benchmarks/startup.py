"""What the first call of a process adds: python -m tests.benchmarks.startup FOLDER"""

import os
import subprocess
import sys
import tempfile

PROGRAM = """
import sys, time
times = [time.perf_counter()]
import typecv_tk as tk
times.append(time.perf_counter())
tk.reconstruct, tk.init()
for _ in range(2):
    times.append(time.perf_counter())
    tk.reconstruct(sys.argv[1], progress=False)
times.append(time.perf_counter())
imported, started, first, second = (b - a for a, b in zip(times, times[1:]))
print(
    f"on {tk.backend()}: import {imported:.2f} s, loading the libraries and the backend"
    f" {started:.1f} s, compiling {first - second:.1f} s, a second call {second:.2f} s"
)
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        names = "TI_OFFLINE_CACHE_FILE_PATH", "CUDA_CACHE_PATH", "__GL_SHADER_DISK_CACHE_PATH"
        caches = dict.fromkeys(names, scratch)
        for label in ("empty caches", "full caches", "full caches"):
            print(label, end=" ", flush=True)
            command = [sys.executable, "-c", PROGRAM, sys.argv[1]]
            subprocess.run(command, env=os.environ | caches, check=True)
