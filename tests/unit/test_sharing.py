"""Beside the user's own Taichi program, and in forked workers. Each test has its own process."""

import textwrap

import pytest

from tests.reference.fingerprint import fingerprint
from tests.reference.processes import python

PRELUDE = """
import os, threading
import numpy as np, pytest, taichi as ti

ARCH = ti.{backend}
OTHER = "vulkan" if ARCH == ti.cpu else "cpu"

def works():
    image = np.zeros((40, 40), np.uint8)
    image[20:, 20:] = 255
    return np.abs(tk.good_features(image, max_count=1) - 20).max() <= 2
"""


@pytest.fixture
def run(backend):
    """Runs code that must end well and without complaint, and gives the lines that it printed."""

    def printed(code, **variables):
        program = PRELUDE.format(backend=backend) + textwrap.dedent(code)
        ran = python(program, **{"TYPECV_BACKEND": backend} | variables)
        assert (ran.returncode, ran.stderr) == (0, "")
        return [line for line in ran.stdout.splitlines() if not line.startswith("[Taichi] Start")]

    return printed


def test_the_users_settings_and_ours_do_not_meet(run, backend):
    printed = run("""
        from tests.reference.fingerprint import fingerprint

        ti.init(ARCH, default_fp=ti.f64, default_ip=ti.i64, debug=ARCH != ti.vulkan,
                fast_math=False, advanced_optimization=False, short_circuit_operators=False,
                offline_cache=False)
        field = ti.field(ti.f64, ())
        field[None] = 7

        @ti.kernel
        def add():
            third = 1 / 3
            field[None] += third + 2**40

        print(fingerprint())
        add()
        print(tk.backend(), field[None], ti.cfg.fast_math, ti.cfg.debug == (ARCH != ti.vulkan))
    """)
    assert printed == [fingerprint(), f"{backend} {7 + (1 / 3 + 2**40)} False True"]


def test_the_users_unfinished_work_is_left_alone(run):
    run("""
        ti.init(ARCH)
        x, loss = ti.field(ti.f32), ti.field(ti.f32, ())
        results = []
        thread = threading.Thread(target=lambda: results.append(tk.backend()))
        thread.start(), thread.join()
        assert results
        ti.root.place(x)
        ti.root.lazy_grad()

        @ti.kernel
        def square():
            loss[None] += x[None] ** 2

        x[None] = 3
        with ti.ad.Tape(loss):
            square()
            assert works()
        assert x.grad[None] == 6
    """)


@pytest.mark.parametrize("start", ["ti.init(ARCH)", "tk.init()"])
def test_a_change_of_backend_never_takes_the_users_fields(run, start):
    run(f"""
        {start}
        field = ti.field(ti.i32, ())
        field[None] = 5
        with pytest.raises(tk.DeviceError, match=r"call ti.reset\\(\\) first"):
            tk.init(OTHER)
        tk.init("auto"), tk.init(tk.backend())
        assert works() and field[None] == 5
    """)


def test_kernels_that_were_cached_beside_fields_serve_a_program_without(run, tmp_path):
    cache = {"TI_OFFLINE_CACHE_FILE_PATH": str(tmp_path)}
    fields = "fields = [ti.field(ti.f32, 1).to_numpy() for _ in range(3)]"
    assert run(f"ti.init(ARCH); {fields}; print(works())", **cache) == ["True"]
    assert run("ti.init(ARCH); print(works())", **cache) == ["True"]


def test_calls_go_on_after_the_user_resets_or_starts_taichi(run, backend):
    printed = run(
        f"""
        from typecv_tk.runtime import download, upload

        tk.init({backend!r})
        held = upload([1], ti.i32)
        for change in ti.reset, lambda: ti.init(ARCH), lambda: ti.init(ti.cpu):
            change()
            print(works(), tk.backend())
            if tk.backend() != "cpu":
                with pytest.raises(tk.DeviceError, match="Taichi was restarted"):
                    download(held)
        """,
        TYPECV_BACKEND="",
    )
    assert printed == [f"True {backend}", f"True {backend}", "True cpu"]


@pytest.mark.parametrize("start", ["works()", "ti.init(ARCH)"])
def test_a_forked_child_is_refused_at_once_and_can_exit(run, start):
    run(f"""
        import signal, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # Python's own, of forking with threads

        {start}
        if not os.fork():
            signal.alarm(20)
            with pytest.raises(tk.DeviceError, match="forked.*spawn"):
                works()
            # A GPU's driver may not let a child exit in the usual way.
            (sys.exit if ARCH == ti.cpu else os._exit)(0)
        assert os.wait()[1] == 0 and works()
    """)


def test_workers_that_are_forked_before_the_first_call_work(run):
    run("""
        import multiprocessing

        tk.good_features
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert works() and pool.apply_async(works).get(120)
    """)
