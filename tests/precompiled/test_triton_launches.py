"""What reaches the driver when a shipped Triton kernel is launched, in a process without Triton."""

import pytest

from precompiled.conftest import PRELUDE

pytestmark = pytest.mark.long


@pytest.mark.parametrize("prelude", ["without", "with"])
def test_arguments_pick_the_overload_and_guards_the_version(site, run, prelude):
    program = """
    from corners.kernels import *
    x, y = gpu.zeros(2048, np.float16), gpu.zeros(2048, np.float32)
    for _ in range(4):  # The later ones take the fast path.
        for start, n in [(0, 2048), (0, 2047), (1, 32)]:
            version = {2048: "x, y, n % 16 == 0", 2047: "x, y % 16 == 0", 32: "general"}[n]
            widen[lambda at: (triton.cdiv(at["n"], at["BLOCK"]),)](x[start:], y, n, BLOCK=1024)
            last = launches[-1]
            assert (last.version, last.grid, last.threads) == (version, (-(-n // 1024), 1, 1), 128)
            assert last.values == [address(x) + 2 * start, address(y), n, 0, 0]
            assert last.shared_bytes == (0 if version == "general" else 2048)
    widen[3, 2, 5](y=y, x=x, BLOCK=256, n=16, num_warps=4)
    assert (launches[-1].grid, launches[-1].code) == ((3, 2, 5), "cubin sm_90a")
    widen[(0,)](x, y, 0, 256)
    assert len(launches) == 13

    out = gpu.zeros(1, np.int64)
    for n, size in [(5, 4), (2**31, 8), (-(2**31), 4), (-(2**31) - 1, 8), (np.int64(1), 8)] * 3:
        numbers[(1,)](out, n, True, tl.int64)
        assert (launches[-1].values[1:3], len(launches[-1].raw[1])) == ([n, 1], size)
    numbers[(1,)](out, 1, False, KIND=tl.int8, MODE="negated")
    for add in adders:
        add[(1,)](gpu.zeros(1, np.int32))
    import ml_dtypes, pickle
    widen[(1,)](np.zeros(16, ml_dtypes.bfloat16), y, 16, 256)
    assert pickle.loads(pickle.dumps(adders)) == adders and adders[0].name != adders[1].name
    """
    allowing = PRELUDE.replace('sys.modules["triton"] = None', "")
    run(site("corners"), program, PRELUDE if prelude == "without" else allowing)


def test_wrong_launches_are_refused(site, run):
    program = """
    from corners.kernels import *
    x, y = gpu.zeros(64, np.float16), gpu.zeros(64, np.float32)
    for _ in range(3):
        widen[(1,)](x, y, 64, BLOCK=256)
    listed = "x=*fp16, y=*fp32, n=i32, BLOCK=256", "x=*bf16, y=*fp32, n=i32, BLOCK=1024"
    with refused(gb.ArgumentError, "not shipped for x=*fp16, y=*fp32, BLOCK=512", *listed):
        widen[(1,)](x, y, 64, BLOCK=512)
    with refused(gb.ArgumentError, "not shipped for x=*fp32"):
        widen[(1,)](y, y, 64, BLOCK=256)
    with refused(gb.ArgumentError, "not shipped for x=*u16"):
        widen[(1,)](gpu.zeros(64, np.uint16), y, 64, BLOCK=256)
    with refused(gb.ArgumentError, "not shipped", "num_warps=8"):
        widen[(1,)](x, y, 64, BLOCK=256, num_warps=8)
    with refused(gb.ArgumentError, "not shipped for x=None"):
        widen[(1,)](None, y, 64, BLOCK=256)
    with refused(gb.ArgumentError, "no parameter or option 'warps'"):
        widen[(1,)](x, y, 64, BLOCK=256, warps=8)
    with refused(gb.ArgumentError, "lacks 'BLOCK'"):
        widen[(1,)](x, y, 64)
    with refused(gb.ArgumentError, "'n'", "out of the range of i32"):
        widen[(1,)](x, y, 2**31, BLOCK=256)
    with refused(gb.ArgumentError, "'x'", "expected an array, got list"):
        widen[(1,)]([1.0], y, 1, BLOCK=256)
    with refused(gb.ArgumentError, "'y'", "read-only"):
        widen[(1,)](x, np.frombuffer(bytes(256), np.float32), 64, BLOCK=256)
    with refused(gb.ArgumentError, "'x'", "contiguous or on the device"):
        widen[(1,)](np.zeros(128, np.float16)[::2], y, 64, BLOCK=256)
    with refused(gb.LaunchError, "divide with //"):
        widen[(1.5,)](x, y, 64, BLOCK=256)
    with refused(gb.LaunchError, "past the device's limit"):
        widen[1, 65536](x, y, 64, BLOCK=256)
    with refused(gb.ArgumentError, "several constants"):
        gb.load("corners")["widen"][1, 128](x, y, 64)
    assert len(launches) == 3
    """
    run(site("corners"), program)


def test_views_go_in_place_and_pick_their_layouts(site, run):
    program = """
    from nvidia_only.kernels import *
    def version(a, b, n=64):
        c = gpu.zeros((len(a), n), np.float16)
        strides = [s // 2 for each in (a, b, c) for s in each._operand.strided.strides]
        matmul[(1, 1)](a, b, c, len(a), n, 64, *strides)
        sizes = [len(a), n, 64, *strides]
        kept = [size for size in sizes if size != 1 or launches[-1].version == "general"]
        assert launches[-1].values == [*map(address, (a, b, c)), *kept, 0, 0], launches[-1]
        return launches[-1].version
    a, b = gpu.zeros((64, 64), np.float16), gpu.zeros((64, 64), np.float16)
    for _ in range(3):
        assert version(a, b).endswith("N, K, a_m, b_k, c_m % 16 == 0; a_k, b_n, c_n == 1")
        assert version(a[:50], b) == "a, b, c, N, K, a_m, b_k, c_m % 16 == 0; a_k, b_n, c_n == 1"
        assert version(a[:50], b.T) == "a, b, c, N, K, a_m, b_n, c_m % 16 == 0; a_k, b_k, c_n == 1"
        assert version(a.T, b) == "a, b, c, M, N, a_k, b_k, c_m % 16 == 0; a_m, b_n, c_n == 1"
        assert version(a, b[:, :50], 50) == "a, b, c % 16 == 0; a_k, b_n, c_n == 1"
        assert version(a, b[:, ::2], 32) == "general"

    x = gpu.zeros((2, 4096), np.float16)
    for bias, count in [(x[0], 4), (None, 3)] * 3:
        layer_norm[(2,)](x, x[1], bias, x, 4096, 0.5, BLOCK=4096, num_warps=8)
        assert launches[-1].raw[count:-2] == [np.int32(4096).tobytes(), np.float32(0.5).tobytes()]
    y = gpu.zeros((2, 5000), np.float32)
    softmax[(2,)](y, y, 5000, 3000, num_warps=8)
    with refused(gb.ArgumentError, "BLOCK=8192"):
        softmax[(2,)](y, y, 5000, 5000, num_warps=8)
    """
    run(site("nvidia_only"), program)


def test_clusters_and_scratch_memory(site, run):
    program = """
    from corners.kernels import *
    for blocks in (3, 4, 5):
        count_in_clusters[(blocks,)](gpu.zeros(4096, np.int32), num_ctas=2)
        assert (launches[-1].grid, launches[-1].attributes) == ((2 * blocks, 1, 1), {4: 2})
        x = gpu.zeros((80, 32), np.float32)
        doubled_by_descriptor[(blocks,)](x, x, 80)
        assert launches[-1].values[2:] == [80, 2 * 128 * blocks << 8, 0]
    """
    assert run(site("corners"), program).count("free scratch") == 3


AUTOTUNED = """
import ctypes
from corners.kernels import *
def kernel(launch):
    clock.value += {{16: 3, 8: {}, 2: 0.1}}.get(launch.grid[0], 1)
    for counter in launch.values[1:3]:
        ctypes.c_int.from_address(counter).value += 1
    return 0
behaviour.run = kernel
x, total, calls = (gpu.to_device(np.int32(each)) for each in ([0] * 1024, [50], [7]))
grid = lambda meta: (triton.cdiv(meta["n"], meta["BLOCK"]),)
add_up[grid](x, total, calls, 1024)
assert (total.to_numpy()[0], calls.to_numpy()[0]) == (1, 8)
print("chose", add_up.best_config.kwargs["BLOCK"], "after", len(launches) > 1 and "timing")
before = len(launches)
add_up[grid](x, total, calls, n=1024)
assert len(launches) == before + 1 and total.to_numpy()[0] == 2
assert hooked[-1] == add_up.best_config.kwargs["BLOCK"] and 512 not in hooked
with refused(gb.ArgumentError, "autotune sets BLOCK"):
    add_up[grid](x, total, calls, 1024, BLOCK=64)
with refused(gb.LaunchError, "inside a command list"), gpu.record():
    add_up[grid](x, total, calls, 512)
"""


def test_autotuning_times_once_and_leaves_no_trace(site, run):
    assert "chose 128 after timing" in run(site("corners"), AUTOTUNED.format(2))
    assert "chose 128 after False" in run(site("corners"), AUTOTUNED.format(9))
    assert "chose 64 after timing" in run(site("corners"), AUTOTUNED.format(9), sm=80)


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ({"sm": 89}, "cubin sm_80"),
        ({"sm": 121}, "ptx sm_80"),
        ({"sm": 75}, "cannot run on this sm_75 GPU: it needs sm_80, or sm_90, or sm_80 or later"),
        ({"sm": 121, "ptx": 82, "version": 12020}, "needs a driver for CUDA 12.8 or later"),
    ],
)
def test_a_gpu_gets_its_code_or_is_told_what_is_needed(site, run, settings, outcome):
    program = """
    from corners.kernels import *
    try:
        widen[(1,)](np.zeros(16, np.float16), np.zeros(16, np.float32), 16, 256)
        print(launches[-1].code)
    except gb.ArtifactError as error:
        print(error)
    """
    assert outcome in run(site("corners"), program, **settings)


def test_forcing_checks_leaves_these_kernels_running(site, run, monkeypatch):
    folder = site("corners")
    monkeypatch.setenv("GPUBUILD_CHECKED", "1")
    program = """
    from corners.kernels import adders
    adders[0][(1,)](gpu.zeros(1, np.int32))
    assert len(launches) == 1
    """
    run(folder, program)


def test_a_constant_that_differs_from_the_wheels_is_refused(site, run):
    program = """
    from corners import kernels
    kernels.STEP = kernels.tl.constexpr(4)
    with refused(gb.ArtifactError, "STEP is 4, and was built as 3", "never compiles"):
        kernels.numbers[(1,)](gpu.zeros(1, np.int64), 1, True, kernels.tl.int64)
    """
    run(site("corners"), program)
