"""Choosing keyframes, beside plain decoding: python -m tests.benchmarks.keyframes FOLDER..."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import av

from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage
from typecv_tk.threads import core_count


def decode(source):
    with av.open(source.files[0]) as container:
        container.streams.video[0].thread_count = 1
        return sum(1 for _ in container.decode(video=0))


def decode_all(videos):
    with ThreadPoolExecutor(core_count()) as pool:
        return list(pool.map(decode, videos))


def read(videos):
    return read_footage(videos, KeyframeOptions(), lambda count: None)


def timed(function, videos):
    wall, cpu = time.perf_counter(), time.process_time()
    value = function(videos)
    return value, f"{time.perf_counter() - wall:.2f} / {time.process_time() - cpu:.2f}"


def main():
    print(f"{'set':20}{'frames':>8}{'keyframes':>11}{'wall / CPU s':>16}{'decoding alone':>16}")
    for number, folder in enumerate(sys.argv[1:]):
        videos = [source for source in find_inputs(folder) if source.kind == "video"]
        if number == 0:
            read(videos[:1])  # compiles the kernel
        footage, ours = timed(read, videos)
        _, peer = timed(decode_all, videos)
        frames, kept = sum(f.frame_count for f in footage), sum(len(f.frames) for f in footage)
        print(f"{videos[0].given.name:20}{frames:8}{kept:11}{ours:>16}{peer:>16}")


if __name__ == "__main__":
    main()
