"""Runs on two worker processes of a Dask cluster on this machine's loopback."""

import asyncio
import os
import signal
import time

import cv2
import pytest

import typecv_tk as tk
from tests.reference.footage import assert_same_maps, tags
from typecv_tk import cli
from typecv_tk.sfm.spreading import Cluster

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_cluster_gives_the_same_bits_though_a_worker_dies(client, takes, two_sides):
    victims = list(client.run(os.getpid).values())[:1]

    def progress(stage, done, total):
        if stage == "features" and done and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    inputs = [takes[name] for name in ("west", "above", "east")]
    spread = tk.reconstruct(inputs, client=client, progress=progress)
    assert not victims
    assert tags(spread) == tags(two_sides)
    assert [p.inliers for p in spread.graph] == [p.inliers for p in two_sides.graph]
    assert_same_maps(spread, two_sides)


def test_the_command_takes_a_scheduler(client, takes, tmp_path):
    saved, video = tmp_path / "site.typecv", takes["east"]
    options = ["--scheduler", client.scheduler.address, "--save", str(saved), "-q"]
    with distributed.get_task_stream(client) as stream:
        assert cli.main(["reconstruct", str(video.path), "-o", str(tmp_path), *options]) == 0
    assert any("map_component" in task["key"] for task in stream.data)
    assert_same_maps(tk.load(saved), tk.reconstruct(video, progress=False))


def test_a_file_that_a_worker_cannot_see_is_an_error(client, takes, tmp_path):
    video = tmp_path / "here.mp4"
    video.symlink_to(takes["east"])
    with pytest.raises(tk.InputError, match=r"here\.mp4 is not on the worker"):
        tk.reconstruct(
            [video, takes["west"]], client=client, progress=lambda *_: video.unlink(True)
        )
    with pytest.raises(ValueError, match="client='localhost'"):
        tk.reconstruct(takes["east"], client="localhost")


def test_waiting_leaves_no_tasks_behind(client):
    async def task_count():
        return len(asyncio.all_tasks())

    def nap(number, advance):
        time.sleep(0.5)
        return number

    counts = [client.sync(task_count)]
    jobs = [(1, (number,)) for number in range(8)]
    results = Cluster(client).run(nap, jobs, lambda _: counts.append(client.sync(task_count)))
    assert results == list(range(8))
    assert max(counts) < counts[0] + len(jobs)


def test_the_users_functions_run_on_the_workers(client, takes):
    here = os.getpid()

    def features(grey):
        return tk.sift(grey)

    def matcher(a, b):
        assert os.getpid() != here
        return tk.match(a, b)

    spread = tk.reconstruct(
        takes["east"], features=features, matcher=matcher, client=client, progress=False
    )
    assert_same_maps(spread, tk.reconstruct(takes["east"], progress=False))
    detector = cv2.ORB_create()
    with pytest.raises(ValueError, match="features cannot be sent to the workers"):
        spread.rerun(features=lambda grey: detector.detectAndCompute(grey, None), client=client)
