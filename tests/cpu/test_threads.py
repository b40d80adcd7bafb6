"""The pool: who runs blocks, and what fork, Ctrl-C and other threads do to it."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from gpubuild_runtime._drivers.cpu._machine import _quota

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")

KERNELS = """
import gpubuild as gb

@gb.kernel
def climb(out: gb.Array[gb.u32], steps: int) -> None:
    mine = gb.shared(gb.u32, 32)
    x = gb.u32(gb.global_idx.x)
    for _ in range(steps):
        x = x * 1664525 + 1013904223
    mine[gb.thread_idx.x] = x
    gb.barrier()
    out[gb.global_idx.x] = mine[31 - gb.thread_idx.x] | 1

@gb.kernel
def meet(arrived: gb.Array[gb.i32], patience: int) -> None:
    gb.atomic_add(arrived, 0, 1)
    for _ in range(patience):
        if gb.atomic_add(arrived, 0, 0) == gb.grid_dim.x:
            gb.atomic_add(arrived, 1, 1 + gb.thread_idx.x)
            return
"""

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import gpubuild as gb

kernels = gb.load(sys.argv[1])

def threads():
    return len(os.listdir("/proc/self/task"))

def check(blocks=500, steps=300):
    out = np.zeros(blocks * 32, np.uint32)
    kernels["climb"][blocks, 32](out, steps)
    factor, term = 1, 0
    for _ in range(steps):
        factor, term = factor * 1664525 % 2**32, (term * 1664525 + 1013904223) % 2**32
    assert (out == (np.arange(out.size, dtype=np.uint32) ^ 31) * factor + term | 1).all()

def check_that_four_blocks_run_at_once():
    arrived = np.zeros(2, np.int32)
    kernels["meet"][4, 1](arrived, 2**31 - 1)
    assert arrived.tolist() == [4, 4]
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("threads")
    (folder / "busy.py").write_text(KERNELS)
    command = ["compile", "busy.py", "-o", "out", "--backend", "cpu"]
    subprocess.run([sys.executable, "-m", "gpubuild", *command], cwd=folder, check=True)

    def run(script, threads="4", launcher=()):
        settings = {"GPUBUILD_NUM_THREADS": threads, "OPENBLAS_NUM_THREADS": "1"}
        words = ["-W", "error", "-c", PRELUDE + textwrap.dedent(script), folder / "out"]
        done = subprocess.run(
            [*launcher, sys.executable, *words],
            env={**os.environ, "GPUBUILD_DEVICE": "cpu", **settings},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_only_long_launches_start_threads_and_no_compiler_is_loaded(run):
    run("""
        check(1, 1000)
        check(3, 5)
        assert threads() == 1
        check_that_four_blocks_run_at_once()
        assert threads() == 4
        assert not {"llvmlite", "gpubuild_cpu"} & set(sys.modules)
    """)


def test_the_threads_follow_the_affinity_and_the_setting(run):
    one_core = "os.sched_setaffinity(0, list(os.sched_getaffinity(0))[:1])\n"
    assert run(one_core + "check(); print(threads())", threads="") == "1\n"
    complaint = run(
        """
        try:
            check()
        except gb.LaunchError as error:
            print(error)
        """,
        threads="many",
    )
    assert "GPUBUILD_NUM_THREADS must be a whole number from 1 to 1024, not 'many'" in complaint


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_the_quota_of_a_container(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert _quota(str(tmp_path)) == cores


def test_launches_from_eight_threads_with_pauses_that_let_the_pool_sleep(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor

        def work(k):
            for turn in range(40):
                check(1 + (37 * k + 91 * turn) % 400)
                time.sleep(turn % 3 * 2e-4)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
        check_that_four_blocks_run_at_once()
    """)


def test_fork_before_after_and_during_a_launch(run):
    run("""
        import warnings

        def check_in_a_child():
            child = os.fork()
            if child == 0:
                check()
                check_that_four_blocks_run_at_once()
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0

        warnings.simplefilter("ignore", DeprecationWarning)
        check_in_a_child()
        check_that_four_blocks_run_at_once()
        check_in_a_child()
        assert threads() == 1
        check_that_four_blocks_run_at_once()

        # This launch cannot end until the main thread, which so needs the GIL, joins in.
        arrived = np.array([-1, 0], np.int32)
        other = threading.Thread(target=kernels["meet"][4, 1], args=(arrived, 2**31 - 1))
        other.start()
        while arrived[0] < 3:
            time.sleep(0.001)
        check()
        check_in_a_child()
        arrived[0] = 4
        other.join()
        assert arrived[1] == 4
    """)


@pytest.mark.parametrize("threads", ["1", "4"])
def test_ctrl_c_ends_a_launch_between_blocks(run, threads):
    script = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        out = np.zeros((200_000, 32), np.uint32)

        def interrupt():
            while not out[0].all():
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            kernels["climb"][len(out), 32](out.ravel(), 3_000_000)
        except KeyboardInterrupt:
            written = (out != 0).sum(1)
            time.sleep(0.05)
            assert (written == (out != 0).sum(1)).all()
            assert set(written.tolist()) == {0, 32}
            check()
            print("interrupted")
    """
    assert run(script, threads) == "interrupted\n"


def test_a_processor_without_the_build_machines_instructions(run):
    if os.uname().machine != "x86_64" or not shutil.which("qemu-x86_64"):
        pytest.skip("needs qemu-x86_64 on x86-64")
    # That variable would have NumPy itself use the build machine's.
    launcher = ["env", "-u", "OPENBLAS_CORETYPE", "qemu-x86_64", "-cpu", "Nehalem"]
    run("check(); check_that_four_blocks_run_at_once()", launcher=launcher)
