"""The CUDA driver and the real cuda-bindings on a fake libcuda, for what one GPU cannot show."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from gpubuild_runtime._drivers import cuda
from gpubuild_runtime._format.guards import Geometry
from gpubuild_runtime._format.guards_of_format_1 import Format1Guard

SOURCE = """
import gpubuild as gb

@gb.kernel
def twice(tag: int, x: gb.Array[gb.f32], y: gb.Array[gb.f32], z: gb.Array[gb.f32]) -> None:
    i = gb.global_idx.x
    if i < len(x):
        y[i] = x[i] + tag
        z[i] = x[i] * 2

@gb.kernel
def roomy(tag: int, x: gb.Array[gb.i32]) -> None:
    room = gb.shared(gb.i32)
    room[gb.thread_idx.x] = tag
    gb.barrier()
    x[0] = room[1]
"""
POINTERS = """
__global__ void bare(int tag, const float* x, float* y) { *y = tag; y[1] = *x; }
__global__ void promised(int tag, const float* x, float* __restrict__ y) { *y = tag; y[1] = *x; }
"""
PRELUDE = """
import ctypes, os, sys, threading, warnings
import numpy as np
import gpubuild as gb
kernels = gb.load(sys.argv[1])
twice = kernels["twice"]
def arrays(device="cuda", n=64):
    return [gb.device(device).zeros(n, np.float32) for _ in range(3)]
def refusal(action):
    try:
        action()
    except gb.Error as error:
        print(type(error).__name__, error, flush=True)
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a program on the fake driver, and gives all that both print."""
    if sys.platform != "linux":
        pytest.skip("the fake driver is a Linux library")
    folder = tmp_path_factory.mktemp("fake")
    compiler = ["cc"] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc"]
    fake = Path(__file__).with_name("fake_driver.c")
    flags = ["-shared", "-fPIC", "-w", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run([*compiler, *flags, fake, "-ldl"], check=True)
    (folder / "two.py").write_text(SOURCE)
    (folder / "pointers.cu").write_text(POINTERS)
    build = ["compile", "two.py", "pointers.cu", "-o", "built", "--backend=nvvm", "--backend=cpu"]
    subprocess.run([sys.executable, "-m", "gpubuild", *build], cwd=folder, check=True)

    def run(program, **settings):
        environment = os.environ | {f"FAKE_{k.upper()}": str(v) for k, v in settings.items()}
        environment["LD_LIBRARY_PATH"] = str(folder)
        environment.pop("GPUBUILD_DEVICE", None)
        command = [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(program), folder / "built"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    return run


def launches(output):
    return [
        line.split()[2:] for line in output.splitlines() if line.startswith("driver: launch gb")
    ]


@pytest.mark.parametrize(
    ("settings", "loaded"),
    [
        ({"sm": 89}, "cubin"),
        ({"sm": 70}, "ptx"),
        ({"sm": 150}, "ptx"),
        ({"version": 12000, "ptx": 80, "refuses_cubins": 1}, "ptx"),
    ],
    ids=["a later minor", "older than every cubin", "newer than every cubin", "an old driver"],
)
def test_takes_a_cubin_or_else_the_ptx(run, settings, loaded):
    output = run("twice[1, 64](7, *arrays())", **settings)
    assert f"load {loaded}" in output
    assert [launch[1:] for launch in launches(output)] == [
        ["device=0", "grid=1,1", "block=64", "stream=0", "first=7"]
    ]


def test_a_gpu_that_is_too_old_is_named(run):
    output = run("refusal(lambda: twice[1, 64](7, *arrays()))", sm=61)
    assert "ArtifactError" in output
    assert "sm_61" in output


@pytest.mark.parametrize(
    ("settings", "warning"),
    [({"init": 100}, None), ({"init": 803}, "starting CUDA"), ({"version": 11040}, "CUDA 11.4")],
    ids=["no GPU", "a broken driver", "an ancient driver"],
)
def test_falls_back_to_the_cpu_and_warns_only_of_a_gpu_that_fails(run, settings, warning):
    program = """
        x, y, z = np.ones((3, 4), np.float32)
        twice[1, 4](7, x, y, z)
        print(y.tolist())
    """
    output = run(program, **settings)
    assert "[8.0, 8.0, 8.0, 8.0]" in output
    assert warning in output if warning else "Warning" not in output


def test_two_devices(run):
    program = """
        print([device.name for device in gb.devices() if device.kind == "cuda"])
        twice[1, 64](7, *arrays("cuda:1"))
        print("so far")
        refusal(lambda: twice[1, 64](7, *arrays("cuda:1")[:2], arrays("cuda:0")[0]))
    """
    output = run(program, devices=2)
    assert "['cuda:0', 'cuda:1']" in output
    assert "retain 0" not in output.partition("so far")[0]
    assert [launch[1] for launch in launches(output)] == ["device=1"]
    assert "ArgumentError" in output


def test_eight_threads_keep_their_contexts_and_their_arguments(run):
    program = """
        fake, data = ctypes.CDLL("libcuda.so.1"), arrays()
        def work(number):
            if number % 2:
                fake.cuCtxPushCurrent_v2(number)
            for _ in range(50):
                twice[1, 64](number, *data)
            current = ctypes.c_void_p()
            fake.cuCtxGetCurrent(ctypes.byref(current))
            kept.append(current.value == (number if number % 2 else None))
        kept = []
        sys.setswitchinterval(1e-6)
        threads = [threading.Thread(target=work, args=(k,)) for k in range(8)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        print(kept)
    """
    output = run(program)
    assert str([True] * 8) in output
    assert [output.count(f"device=0 grid=1,1 block=64 stream=0 first={k}") for k in range(8)] == [
        50
    ] * 8


def test_a_fork_works_before_the_first_use_and_says_to_spawn_after_it(run):
    program = """
        warnings.simplefilter("ignore", DeprecationWarning)
        def in_child(action):
            if not os.fork():
                refusal(action)
                os._exit(0)
            os.wait()
        in_child(lambda: twice[1, 64](1, *arrays()))
        data = arrays()
        for _ in range(3):
            twice[1, 64](2, *data)
        in_child(lambda: twice[1, 64](3, *data))
        in_child(arrays)
        twice[1, 64](4, *data)
    """
    output = run(program)
    assert [launch[-1][-1] for launch in launches(output)] == list("12224")
    assert output.count('get_context("spawn")') == 2


def test_memory_is_reused_or_freed_only_after_the_device_is_idle(run):
    program = """
        gpu = gb.device("cuda")
        gpu.empty(1000, np.uint8)
        kept = gpu.empty(1000, np.uint8)
        print("large")
        gpu.empty(100 << 20, np.uint8)
        print("full")
        gpu.empty(30 << 20, np.uint8)
        kept = gpu.empty(90 << 20, np.uint8)
        refusal(lambda: gpu.empty(90 << 20, np.uint8))
    """
    lines = [line.removeprefix("driver: ") for line in run(program, memory=110 << 20).splitlines()]
    assert [line for line in lines if line != "retain 0"][:11] == [
        *("allocate 1024", "synchronize"),
        *("large", f"allocate {100 << 20}", "synchronize", f"free {100 << 20}"),
        *("full", f"allocate {30 << 20}", "synchronize", f"free {30 << 20}"),
        f"allocate {90 << 20}",
    ]
    assert any(
        line.startswith("LaunchError the GPU is out of memory: 94,371,840") for line in lines
    )


def test_a_failed_launch_names_the_kernel_and_the_way_to_the_line(run):
    output = run("refusal(lambda: twice[1, 64](7, *arrays()))", launch=700)
    assert "launching two.twice failed: as was asked (CUDA_ERROR_FAKE)" in output
    assert "GPUBUILD_CHECKED=1" in output


def test_guards_choose_the_version(run):
    program = """
        x, y, z = arrays(n=1 << 20)
        twice[4097, 256](1, x, y, z)
        twice[4097, 256](2, x, x, z)
        twice[4097, 256](3, x[:99], x[99:198], x[197:296])
        twice[4097, 256](4, x[:99], x[99:198], x[198:297])
        twice[4, 256](5, x, y, z)
        twice[1025, 1024](6, x, y, z)
    """
    output = run(program, variant_threads=512)
    chosen = [(name.removeprefix("gb_two_twice"), grid) for name, _, grid, *_ in launches(output)]
    merged, general = ("_v1", "grid=1025,1"), ("", "grid=4097,1")
    assert chosen == [merged, general, general, merged, ("_v2", "grid=4,1"), ("", "grid=1025,1")]


def test_a_script_runs_the_versions_that_a_build_does(run):
    program = """
        sys.path.insert(0, os.path.dirname(sys.argv[1]))
        os.environ["GPUBUILD_CACHE"] = sys.argv[1] + "-cache"  # One without the build's code.
        from two import twice as from_source
        for kernel in (twice, from_source):
            kernel[4097, 256](1, *arrays(n=1 << 20))
    """
    built = "gb_two_twice_v1"
    assert [name for name, *_ in launches(run(program))] == [built, built]
    # Only the driver knows whether the PTX that it compiles spills registers.
    spilling = launches(run(program, variant_spills=8))
    assert [name for name, *_ in spilling] == [built, "gb_two_twice"]


def test_a_pointer_is_as_long_as_its_argument(run):
    program = """
        x = gb.device("cuda").zeros((8, 2), np.float32)
        for name in ("bare", "promised"):
            for end in (4, 5, 4, 5):  # The later ones take the shortcut.
                kernels[name][1, 1](end, x[:end], x[4:])
    """
    special = ["_v" in name for name, *_ in launches(run(program))]
    assert special == [True, False, True, False] + [True] * 4


def test_stored_guards_on_alignment_sizes_lengths_and_shapes():
    def holds(guard, values=(), grid=(64, 1, 1), block=(32, 1, 1), merged=(1, 1, 1)):
        made = Format1Guard({"guard": guard, "merged": merged}, {0: 2, 1: 3})
        geometry = Geometry(grid, block, 0, 2)
        return made.allows_shape(geometry) and made.allows_values(values, geometry)

    multiples = {"multiples": [[0, 16], [1, 4]]}
    assert [holds(multiples, v) for v in ((32, -8), (36, 8), (32, 6))] == [True, False, False]
    assert [holds({"lengths": [[0, 4, 1]]}, [n]) for n in (8191, 8192)] == [False, True]
    assert [holds({"lengths": [[0, 4, 2]]}, [n]) for n in (127, 128)] == [False, True]
    assert [holds({"at_most": [[1, 9]]}, [99, n]) for n in (9, 10)] == [True, False]
    assert [holds({"block": [32, 1, 1]}, block=(32, y, 1)) for y in (1, 2)] == [True, False]
    assert [holds({"whole_warps": True}, block=(8, y, 1)) for y in (4, 5)] == [True, False]
    for whole, expected in ((True, [True, False, False]), (False, [True, False, True])):
        found = [holds({"whole_grid": whole}, grid=(x, 1, 1), merged=(4, 1, 1)) for x in (4, 5, 33)]
        assert found == expected
    apart = {"apart": [[0, 2, 4, False], [3, 1, 1, False], [5, 1, 8, True]]}
    assert holds(apart, (0, 2, 5, 0, 9, 40, 1))
    assert not holds(apart, (0, 2, 5, 8, 1, 32, 1))
    assert holds(apart, (0, 2, 5, 8, 1, 32, 0))
    pointers = {"pointers_apart": [[0, False], [1, True]]}
    assert [holds(pointers, (0, 40, size, 8)) for size in (40, 41)] == [True, False]
    assert not holds({"of a later release": 1})


def test_opts_in_to_large_shared_memory(run):
    program = """
        x = gb.device("cuda").zeros(1, np.int32)
        kernels["roomy"][1, 32, None, 49152](1, x)
        print("more")
        kernels["roomy"][1, 32, None, 49153](2, x)
        refusal(lambda: kernels["roomy"][1, 32, None, 100001](3, x))
    """
    before, after = run(program).split("more")
    assert "set 8" not in before
    assert "set 8 100000" in after
    assert "LaunchError" in after


def test_a_command_list_becomes_a_graph(run):
    program = """
        gpu, data = gb.device("cuda"), arrays()
        with gpu.record() as steps:
            twice[1, 64](7, *data)
        start = gpu.event()
        steps.run(), steps.run()
        print(start.done, gpu.event().seconds_since(start))
    """
    output = run(program)
    assert output.index("begin capture") < output.index("stream=77") < output.index("end capture")
    assert (len(launches(output)), output.count("launch graph")) == (1, 2)
    assert "False 1.5" in output


def test_quick_launches_on_cupy_arrays_follow_its_stream_and_hold_its_memory(run):
    program = """
        import types, weakref
        from gpubuild_runtime._kernels import kernel as _kernel
        Bag = types.SimpleNamespace
        class Array:
            dtype, shape, strides, size = np.dtype("f4"), (64,), (4,), 64
            flags, device = Bag(c_contiguous=True), Bag(id=0)
            def __init__(self, size=512):
                self.data = Bag(ptr=id(self) * 256, device_id=0, mem=Bag(size=size))
        stream = Bag(ptr=5)
        sys.modules["cupy"] = Bag(ndarray=Array, cuda=Bag(get_current_stream=lambda _: stream))
        x, y, z = Array(), Array(), Array()
        for tag in (1, 2):
            twice[1, 64](tag, x, y, z)
        call, _kernel.Call = _kernel.Call, lambda *given: print("general") or call(*given)
        for tag, size in ((3, 512), (4, 1 << 30), (5, 512)):
            kept = weakref.ref(temporary := Array(size))
            twice[1, 64](tag, temporary, y, z)
            del temporary
            assert kept() is not None
        gb.device("cuda").synchronize()
        assert kept() is None
        print("moved")
        stream = Bag(ptr=6)
        twice[1, 64](6, x, y, z)
        x.dtype, stream = np.dtype("i4"), Bag(ptr=5)
        refusal(lambda: twice[1, 64](7, x, y, z))
    """
    output = run(program)
    assert [launch[-2] for launch in launches(output)] == ["stream=5"] * 5 + ["stream=6"]
    assert "general" not in output.partition("moved")[0]
    assert "expected an array of float32" in output


def test_a_failure_in_lent_memory_is_printed_unasked_and_then_raised(run):
    program = """
        import time
        gpu, (x, y, z) = gb.device("cuda"), arrays()
        y.__cuda_array_interface__
        twice[1, 64](7, x, y[:9], z)
        [record] = (r for r in gpu._failures._records if r.traps and r.thread)
        words = gpu._failures._mapped  # What the kernel would do.
        words[record.start] = 1
        words[-1] = words[record.start + 2]
        while not gpu._failures._has_announced:
            time.sleep(0.01)
        refusal(lambda: twice[1, 64](8, x, y, z))
    """
    output = run(program)
    assert [launch[-1] for launch in launches(output)] == ["first=7"]
    assert (
        output.count("\nKernelError two.py:") == output.count("gpubuild.KernelError: two.py") == 1
    )
    assert "the GPU was stopped" in output


def test_work_on_a_stream_that_is_being_captured_never_waits_for_the_device(run):
    program = """
        x, y, z = arrays()
        for _ in range(3):
            twice[1, 64, 5](1, x, y[:9], z)
        print("capturing")
        os.environ["FAKE_CAPTURING"] = "5"
        twice[1, 64, 5](2, x, y[:9], z)
        for _ in range(2):
            twice[1, 32, 5](3, x[::2], y, z)
        refusal(lambda: twice[1, 64, 5](4, x, y, np.ones(64, np.float32)))
        refusal(lambda: x.to_numpy(5))
        print("ended", y._buffer.lent > 0, x._buffer.lent)
    """
    captured, after = run(program).split("capturing")[1].split("ended")
    assert [launch[-1] for launch in launches(captured)] == ["first=2", "first=3", "first=3"]
    assert captured.count("LaunchError a CUDA graph is being captured") == 2
    assert "synchronize" not in captured
    assert captured.count("capture mode 2\ndriver: allocate") == 2  # The graph keeps each.
    assert captured.rpartition("capture mode")[2].startswith(" 0")
    assert after.split()[:2] == ["True", "0"]


def test_driver_525_has_every_function_that_the_installed_bindings_are_asked_for(run):
    program = """
        gpu = gb.device("cuda")
        x, y, z = arrays()
        start = gpu.event(stream := gpu.stream())
        twice[2, 32, stream](1, x, y, z)
        with gpu.record() as steps:
            twice[2, 32](2, x[::1], y, z)
        steps.run()
        x[::2].copy_from(y[:32])
        gpu.synchronize()
        print("took", gpu.event().seconds_since(start), y.to_numpy().shape)
    """
    output = run(program, version=12000, ptx=80, refuses_cubins=1, lists=1)
    assert "load ptx" in output
    assert "launch graph" in output
    assert "took 1.5 (64,)" in output
    lacking = {*re.findall(r"lacks (\w+)", output)} - {*re.findall(r"offers (\w+)", output)}
    sources = "".join(path.read_text() for path in Path(cuda.__file__).parent.glob("*.py"))
    assert lacking, "the bindings ask for newer functions too"
    assert not lacking.intersection(re.findall(r'(?:"|bindings\.)(cu[A-Z]\w+)', sources))


def test_a_strided_copy_needs_no_compiler_in_the_driver(run):
    program = """
        x = gb.device("cuda").to_device(np.arange(8, dtype=np.float32))
        x[::2].copy_from(gb.device("cuda").to_device(np.float32([9, 8, 7, 6]))[::-1])
        print(x.to_numpy().tolist())
    """
    assert "[6.0, 1.0, 7.0, 3.0, 8.0, 5.0, 9.0, 7.0]" in run(program, ptx=0)


@pytest.mark.long
def test_a_product_gets_the_stage_that_the_gpu_supports(run):
    """The fake has two multiprocessors, and too little shared memory for the large `wgmma` tile."""
    program = """
        @gb.kernel
        def product(a: gb.Array2D[gb.f16], c: gb.Array2D[gb.f32]) -> None:
            for i, j in gb.forall(c.shape):
                c[i, j] = sum(a[i, k] * a[j, k] for k in gb.forall(a.shape[1]))
        gpu = gb.device("cuda")
        product(gpu.zeros((512, 64), np.float16), gpu.zeros((512, 512), np.float32))
    """
    for sm, grid in {75: None, 86: "16,1", 90: "64,1", 100: "16,1"}.items():
        output = run(program, sm=sm)
        ((_, _, blocks, threads, *_),) = launches(output)
        assert ("driver: set 8 100000" in output) == bool(grid)
        assert not grid or (blocks, threads) == (f"grid={grid}", "block=128")
