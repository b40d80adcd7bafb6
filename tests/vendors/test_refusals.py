"""What a backend or a device cannot do right, it refuses by name, and the rest still runs."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir

HERE = ir.Location("refusals")


def _doubling(scalar, exact=False):
    b = ir.Builder(HERE)
    x = ir.array_parameter("x", scalar)
    at = ir.Address(x.slots[0], b.global_idx("x"))
    b.store(at, b.apply("mul", b.load(at), 2))
    return from_ir(ir.Kernel(f"doubling_{scalar}", (x,), b.finish(), HERE, exact=exact))


def _doubled(scalar, exact=False):
    x = np.arange(3, dtype=scalar.dtype)
    _doubling(scalar, exact)[1, 3](x)
    return x.tolist()


class _Lesser:
    """A real OpenCL device that admits to no doubles and no subnormals."""

    def __init__(self, device):
        self._device = device
        self.extensions = device.extensions.replace("cl_khr_fp64", "")
        self.single_fp_config = 0

    def __getattr__(self, name):
        return getattr(self._device, name)


def test_an_opencl_device_without_doubles_runs_the_other_kernels(opencl, monkeypatch):
    from gpubuild_runtime._drivers.opencl import _executable

    real = _executable._options
    monkeypatch.setattr(_executable, "_options", lambda cl, d, p: real(cl, _Lesser(d), p))
    with pytest.raises(gb.ArtifactError, match=r"doubling_f64 .* does not support f64 values"):
        _doubled(ir.F64)
    with pytest.raises(gb.ArtifactError, match=r"doubling_f32 .* subnormal f32 values"):
        _doubled(ir.F32, exact=True)
    assert _doubled(ir.F32) == [0, 2, 4]


@gb.kernel
def _totalling(total: gb.Array[gb.f32]) -> None:
    gb.atomic_add(total, 0, 0.5)
    gb.fence()


def test_a_compiler_that_refuses_inline_ptx_gets_the_portable_code(opencl, monkeypatch):
    from gpubuild_runtime._drivers.opencl import _executable

    real = _executable._options
    monkeypatch.setattr(_executable, "_options", lambda *given: [*real(*given), "-DGB_PTX=90"])
    _totalling[3, 20](total := np.zeros(1, np.float32))
    assert total[0] == 30


def test_opengl_refuses_64_bits_and_runs_the_other_kernels(gl):
    with pytest.raises(gb.ArtifactError, match=r"doubling_f64 .* does not support f64 values"):
        _doubled(ir.F64)
    with pytest.raises(gb.ArtifactError, match=r"doubling_i64 .* does not support 64-bit integers"):
        _doubled(ir.I64)
    assert _doubled(ir.F32) == [0, 2, 4]


def test_more_arrays_than_a_device_can_bind(gl):
    count = gl._processor._queue.adapter.limits["max-storage-buffers-per-shader-stage"] + 1
    b = ir.Builder(HERE)
    parameters = tuple(ir.pointer_parameter(f"x{k}", ir.I32) for k in range(count))
    for parameter in parameters:
        b.store(ir.Address(parameter.slots[0], ir.const(ir.I32, 0)), 1)
    with pytest.raises(gb.ArtifactError, match=f"many uses {count} arrays"):
        from_ir(ir.Kernel("many", parameters, b.finish(), HERE))[1, 1](*np.zeros((count, 1), "i4"))


def test_only_the_argument_itself_must_fit_in_a_binding(vulkan):
    most = vulkan._processor._queue.adapter.limits["max-storage-buffer-binding-size"]
    if most > 2**28:
        pytest.skip("needs a device with small bindings, such as lavapipe")
    array, kernel = vulkan.empty(most // 4 + 100, np.int32), _doubling(ir.I32)
    for part in (array[:3], array[-3:]):
        part.fill(21)
        kernel[1, 3](part)
        assert part.to_numpy().tolist() == [42] * 3
    with pytest.raises(gb.LaunchError, match=r"argument 'x' spans 134,218,128 bytes"):
        kernel[1, 3](array)


def test_too_large_an_array(vendor):
    with pytest.raises(gb.LaunchError, match="out of memory"):
        vendor.empty(2**39, np.uint8)


@gb.kernel
def _stepping(x: gb.Array[gb.u32], steps: int) -> None:
    value = x[0]
    for _ in range(steps):
        value = value * 1664525 + 1013904223
    x[0] = value


@pytest.mark.parametrize("api", ["vulkan", "gl"])
def test_a_loop_that_the_device_cuts_short_is_an_error(api, request):
    device = request.getfixturevalue(api)
    wanted = [0]
    for _ in range(200_000):
        wanted.append((wanted[-1] * 1664525 + 1013904223) % 2**32)
    for steps in (200_000, 65_540, 65_535, 65_530, 60_000):
        x = np.zeros(1, np.uint32)
        try:
            _stepping[1, 1](x, steps)
        except gb.LaunchError as error:
            assert "cut short" in str(error)
            assert "llvmpipe" in device.description and steps > 60_000
        else:
            assert x[0] == wanted[steps]


@gb.kernel
def _sharing(x: gb.Array[int]) -> None:
    cells = gb.shared(int)
    cells[gb.thread_idx.x] = 1
    x[0] = gb.block_sum(cells[gb.thread_idx.x])


def test_the_memory_for_warp_operations_counts_against_the_limit(vendor):
    most = vendor._processor.limits.shared_bytes
    with pytest.raises(gb.LaunchError, match="256 of them for warp operations and sums"):
        _sharing[1, 64, None, most](np.zeros(1, np.int32))


def test_unknown_devices_are_named(opencl, vulkan):
    for name in ("opencl:99", "opencl:no such vendor", "wgpu:d3d11"):
        with pytest.raises(gb.LaunchError, match=f"there is no device '{name}'"):
            gb.device(name)
