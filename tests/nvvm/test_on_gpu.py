"""What only a real GPU can show of the backend and its driver."""

import ctypes
import re
import threading

import numpy as np
import pytest

import gpubuild as gb
from benchmarks.gpu_kernels import ALL_CASES
from benchmarks.suite import further, kernels, varied
from generated import python_check, python_programs
from gpubuild.testing import from_ir
from gpubuild_nvvm import _compilation
from gpubuild_nvvm._optimise.multiversioning import Recipe
from gpubuild_runtime.driver import Strided
from nvvm.building import BACKEND, context, translate
from nvvm.programs import arguments, program

SHAPES = [((8, 4), (16, 4)), ((7, 3), (5, 9)), ((5, 3), (16, 4)), ((4, 2), (32, 1))]


@pytest.mark.parametrize("seed", range(100, 170))
def test_generated_programs_agree_with_the_cpu(cuda, each_version, monkeypatch, seed):
    # Whatever is legal, and not only what the cost model would choose.
    recipes = [Recipe((2, 2)), Recipe((4, 1)), Recipe(assume_sizes=True)]
    monkeypatch.setattr(_compilation, "recipes", lambda _: recipes)
    kernel = program(seed)
    reference, versions = from_ir(kernel), each_version(kernel)
    for number, (grid, block) in enumerate(SHAPES):
        values = arguments(seed + number, int(np.prod(grid + block)))

        def outputs(run, device, values=values, shape=(grid, block)):
            given = [device.to_device(v) if isinstance(v, np.ndarray) else v for v in values]
            run[shape](*given)
            return np.r_[given[2].to_numpy(), given[3].to_numpy()]

        general, *special = (outputs(version, cuda) for version in versions.values())
        for description, found in zip([*versions][1:], special, strict=True):
            np.testing.assert_array_equal(found, general, description)
        np.testing.assert_array_equal(general, outputs(reference, gb.device("cpu")))


@pytest.mark.parametrize("seed", range(60))
def test_special_versions_of_generated_python_agree_with_cpython(cuda, with_variants, seed):
    assert not any(python_check.disagreements([python_programs.generate(seed)], [cuda]))


@pytest.mark.parametrize("name", ALL_CASES)
@pytest.mark.parametrize("scale", ["test", pytest.param("cpu", marks=pytest.mark.vast)])
def test_every_version_of_a_benchmark_gives_the_same_bits(cuda, each_version, name, scale):
    problem = ALL_CASES[name](scale)
    kernel = (vars(kernels) | vars(further) | vars(varied))[name]
    results = {}
    for description, version in each_version(translate(kernel, exact=True)).items():
        results[description] = given = problem.fresh()
        version[problem.grid, problem.block](*given)
        problem.check(given)
    general = results.pop("general")
    for description, given in results.items() if name != "warp_sum" else ():  # Float atomics.
        for got, want in zip(given, general, strict=True):
            np.testing.assert_array_equal(got, want, description)


def test_arguments_that_overlap_act_as_written(cuda, each_version):
    n, width = 1 << 16, 20
    for description, version in each_version(translate(kernels.fir)).items():
        # With one tap read from the output itself, each step doubles that one thread's element.
        data = cuda.to_device(np.ones(n, np.float32))
        x, taps = cuda.to_device(np.ones(width + 1, np.float32)), data[:width]
        version[n // 256, 256](x, taps, data[1:], width + 1, width)
        assert data.to_numpy()[1] == 2 + (width - 2), description


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16", "V3", "V12"])
def test_fills_and_strided_copies(cuda, dtype):
    processor, size = cuda._processor, np.dtype(dtype).itemsize
    shape = (3, 4, 5, 2, 6, 7)
    host = np.random.default_rng(0).integers(0, 256, np.prod(shape) * size, np.uint8)
    source, target = cuda.to_device(host), cuda.zeros(host.size, np.uint8)
    start, into = (a.__cuda_array_interface__["data"][0] for a in (source, target))
    whole = host.view(dtype).reshape(shape)
    for view in (whole.T, whole[::-1, 1:, ::2], whole[..., ::-3], whole[1, 2, 3, 1, 4, 5:6]):
        packed = np.ascontiguousarray(view)
        first = start + view.ctypes.data - host.ctypes.data
        views = Strided(into, packed.strides), Strided(first, view.strides)
        processor.copy_strided(*views, view.shape, size, 0)
        assert target.to_numpy()[: packed.nbytes].tobytes() == packed.tobytes()
    for element in (bytes(range(1, size + 1)), b"\7" * size):
        target.fill(0)
        processor.fill(into + size, element, 1000, 0)
        assert target.to_numpy()[: 1002 * size].tobytes() == bytes(size) + element * 1000 + bytes(
            size
        )


PACKED = np.dtype([("mark", "u1"), ("half", gb.f16), ("single", "f4")])


@gb.kernel
def packed(x: gb.Array[gb.f32], out: gb.Array[PACKED]) -> None:
    i = gb.thread_idx.x
    out[i]["half"] = out[i]["single"] = x[i] * 3


def test_a_float_is_stored_byte_by_byte(cuda):
    x = np.linspace(-9, 99, 64, dtype=np.float32)
    packed[1, 64](x, out := np.zeros(64, PACKED))
    for name in PACKED.names[1:]:
        np.testing.assert_array_equal(out[name], (x * 3).astype(PACKED[name]))


def test_no_store_cuts_short_the_result_of_a_conversion():
    [ptx, *_] = BACKEND.compile(translate(packed), context(architectures=("sm_90",)))
    text = ptx.data.decode()
    converted = set(re.findall(r"cvt\.rn\.f16\.f32 (%rs\d+)", text))
    assert converted and converted.isdisjoint(re.findall(r"st\.global\.u8.*, (%rs\d+);", text))


def test_nested_extremes_keep_a_negated_operand(cuda):
    @gb.kernel
    def extremes(x: gb.Array2D[gb.i32], out: gb.Array2D[gb.i32]) -> None:
        i = gb.thread_idx.x
        a, b, c = x[i, 0], x[i, 1], x[i, 2]
        out[i, 0] = min(a, -b, c)
        out[i, 1] = max(abs(a), abs(b), c)
        out[i, 2] = max(a * -1, 0 - c, b)

    x = np.random.default_rng(0).integers(-99, 99, (64, 3), np.int32)
    extremes[1, 64](x, out := np.zeros_like(x))
    assert out.tolist() == [
        [min(a, -b, c), max(abs(a), abs(b), c), max(-a, -c, b)] for a, b, c in x.tolist()
    ]


def test_a_command_list_holds_fills_and_strided_copies(cuda):
    a, b = cuda.zeros((300, 200), np.float64), cuda.zeros((200, 300), np.float64)
    with cuda.record() as steps:
        b.copy_from(a.T)
        a.fill(0.1)
    numbers = np.arange(60000.0).reshape(300, 200)
    a.copy_from(numbers)
    steps.run()
    np.testing.assert_array_equal(b.to_numpy(), numbers.T)
    assert (a.to_numpy() == 0.1).all()


def test_a_new_thread_is_left_without_a_context(cuda):
    x, y = np.ones((2, 64), np.float32)
    current = ctypes.c_void_p(1)

    def work():
        kernels.saxpy[1, 64](2.0, x, y, 64)
        ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(current))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert current.value is None
    assert (y == 3).all()


def test_running_out_of_memory_leaves_the_device_usable(cuda):
    with pytest.raises(gb.LaunchError, match="out of memory"):
        cuda.empty(1 << 42, np.uint8)
    assert not cuda.zeros(9, np.int32).to_numpy().any()


def test_a_block_gets_more_than_48_kib_of_shared_memory(cuda):
    @gb.kernel
    def last(out: gb.Array[gb.i32], count: int) -> None:
        room = gb.shared(gb.i32)
        room[count - 1 - gb.thread_idx.x] = gb.thread_idx.x
        gb.barrier()
        out[gb.thread_idx.x] = room[count - 32 + gb.thread_idx.x]

    out = np.zeros(32, np.int32)
    last[1, 32, None, 64000](out, 16000)
    assert out.tolist() == list(range(31, -1, -1))
