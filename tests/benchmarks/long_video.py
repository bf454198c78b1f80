"""The memory that a long 4K video takes to read: python -m tests.benchmarks.long_video [MINUTES]"""

import itertools
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import cv2

from tests.reference.clips import pan, write_clip
from typecv_tk.sfm.ingest.inputs import find_inputs
from typecv_tk.sfm.ingest.keyframes import KeyframeOptions, read_footage

SIZE, FPS = (3840, 2160), 30


def write_long(path, seconds):
    """One second of a pan there and back, encoded once and repeated."""
    views = pan([4 * min(i, FPS - i) for i in range(FPS)], (320, 180))
    images = [cv2.resize(view, SIZE) for view in views]
    options = {"preset": "ultrafast", "crf": "30"}
    short = write_clip(path.with_stem("short"), images, fps=FPS, options=options)
    with av.open(short) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        for second in range(seconds):
            source.seek(0)
            for packet in itertools.islice(source.demux(), FPS):
                packet.pts = packet.dts = packet.pts + int(second / packet.time_base)
                packet.stream = stream
                target.mux(packet)


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main(minutes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.mp4")
        with ProcessPoolExecutor(1) as pool:  # so that encoding does not count
            pool.submit(write_long, path, round(60 * minutes)).result()
        start, peaks = time.process_time(), []
        (footage,) = read_footage(
            find_inputs(path), KeyframeOptions(), lambda count: peaks.append(peak_mib())
        )
    seconds = time.process_time() - start
    print(f"{footage.frame_count} frames, {len(footage.frames)} keyframes, {seconds:.0f} CPU s")
    print("peak MiB after each fifth:", *(peaks[(len(peaks) - 1) * i // 5] for i in range(1, 6)))


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
