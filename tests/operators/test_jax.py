"""Operators give what the same arithmetic in JAX does, under each of its transforms."""

import ctypes
import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import gpubuild as gb
import gpubuild.jax
from gpubuild._operators.signature import Signature
from gpubuild.jax import _ffi
from operators import kernels

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.long

weigh = gpubuild.jax.op(kernels.weigh, backward=kernels.weigh_backward, saved=["y"])
top = gpubuild.jax.op(kernels.top, **kernels.TOP)
add_to, count, pool = map(gpubuild.jax.op, (kernels.add_to, kernels.count, kernels.pool))


def expected(x, w, gain=2.0):
    return jnp.exp(x) * w * gain


def same(ours, theirs):
    compare = functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-4, strict=True)
    jax.tree.map(compare, ours, theirs)


def gradients(function):
    return jax.jit(jax.grad(lambda *arrays: jnp.sin(function(*arrays)).sum(), (0, 1)))


@pytest.fixture(params=["cpu", "cuda"])
def random(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    numbers = np.random.default_rng(0)
    with jax.default_device(jax.devices(request.param)[0]):
        yield lambda *shape: jnp.asarray(numbers.standard_normal(shape, np.float32) / 2)


@pytest.fixture
def launches(monkeypatch):
    """The buffers of each launch."""
    seen, launch = [], Signature.launch

    def recording(signature, grid, values):
        seen.append(values)
        launch(signature, grid, values)

    monkeypatch.setattr(Signature, "launch", recording)
    return seen


def test_calls_and_gradients(random):
    for shape in [(5,), (2, 3, 5), (0, 5), (300, 64)]:
        x, w = random(*shape), random(shape[-1])
        for _ in range(3):
            same(weigh(x, w), expected(x, w))
        same(gradients(weigh)(x, w), gradients(expected)(x, w))
    same(weigh(w=w, x=np.asarray(x), gain=np.float32(3)), expected(x, w, 3))
    same(jax.jit(lambda x: weigh(x.T, w).T)(x.T), expected(x, w).T)
    same(gradients(jax.checkpoint(weigh))(x, w), gradients(expected)(x, w))


def test_it_runs_in_place_on_xlas_stream(random, launches):
    x, w = random(512, 512), random(512)
    y = weigh(x, w).block_until_ready()
    ((first, _, _, last),) = launches
    assert (first.address, last.address) == (x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer())
    assert bool(first.stream.handle) == (x.device.platform == "gpu")

    def chain(function):
        return jax.jit(
            lambda x: jax.lax.fori_loop(0, 20, lambda _, x: function(jnp.sin(x * x.T), w), x)
        )

    same(chain(functools.partial(weigh, gain=0.1))(x), chain(lambda *a: expected(*a, 0.1))(x))


def test_traced_scalars(random):
    x, w = random(3, 5), random(5)
    compiled = jax.jit(jax.grad(lambda x, gain: weigh(x, w, gain).sum()))
    for gain in (0.5, 3.0):
        same(compiled(x, gain), expected(x, w, gain))
    same(jax.vmap(lambda gain: weigh(x, w, gain))(w), expected(x, w, w[:, None, None]))
    with pytest.raises(gb.ArgumentError, match="no gradient for the scalar 'gain'"):
        jax.grad(lambda gain: weigh(x, w, gain).sum())(1.0)
    with pytest.raises(gb.ArgumentError, match="'bins' is traced"):
        jax.jit(count)(jnp.arange(3), 3)


def test_a_grid_an_integer_output_and_fewer_gradients(random):
    x, bias = random(2, 3, 7), random(7)
    same(top(x, bias), ((x + bias).max(-1), (x + bias).argmax(-1)))
    ours = gradients(jax.vmap(lambda x, bias: top(x, bias)[0], (0, None)))(x, bias)
    same(ours, (gradients(lambda x, bias: (x + bias).max(-1))(x, bias)[0], 0 * bias))


def test_zeroed_outputs_optional_arrays_and_literals(random):
    x, mask = abs(random(9)), random(9)
    for bins in (5, 8, 8, 8):
        same(count(keys := (2 * x).astype(int), bins), jnp.bincount(keys, length=bins))
    same((pool(x, None), pool(x, mask)), (x.sum(), (x * mask).sum()))
    same((pool(x, None, "max"), pool(x, None, limit=0.25)), (x.max(), x.clip(max=0.25).sum()))
    same(jax.vmap(lambda x: pool(x, None))(x.reshape(3, 3)), x.reshape(3, 3).sum(1))


def test_complex_gradients_have_jaxs_convention(random):
    square = gpubuild.jax.op(kernels.square, backward=kernels.square_backward)
    z = random(6) + 1j * random(6)
    same(square(z), (1 + 1j) * z**2)
    same(
        jax.grad(lambda z: jnp.sin(square(z, 2 - 1j).imag).sum())(z),
        jax.grad(lambda z: jnp.sin(((2 - 1j) * z**2).imag).sum())(z),
    )


def test_a_written_argument_is_returned_and_stays_as_it_was(random):
    x, y = random(3, 4), random(3, 4)
    before = np.array(y)
    same((add_to(x, y, 2), add_to(y, y)), (before + 2 * x, 2 * before))
    same(jax.vmap(add_to, (0, None))(x, y[0]), x + before[0])
    same(y, before)


def test_vmap_folds_or_loops(random, launches):
    x, w = random(4, 3, 5), random(4, 5)
    for axes, arguments, count in [
        ((1, None), (x, w[0]), 1),
        ((0, 0), (x, w), 4),
        ((None, 0), (x[0], w), 4),
    ]:
        ours, theirs = jax.vmap(weigh, axes), jax.vmap(expected, axes)
        launches.clear()
        same(ours(*arguments), theirs(*arguments))
        assert len(launches) == count
        same(gradients(ours)(*arguments), gradients(theirs)(*arguments))
    for transform in (
        lambda f: jax.vmap(gradients(f), (0, None)),
        lambda f: jax.vmap(jax.vmap(f, (0, None)), (0, None)),
        lambda f: jax.jacrev(f, (0, 1)),
    ):
        same(transform(weigh)(x, w[0]), transform(expected)(x, w[0]))


def test_kernels_of_one_name_stay_apart():
    def make(step):
        @gb.kernel(shapes="->(n)")
        def ramp(n: int, y: gb.Array[gb.i32]) -> None:
            for i in gb.forall(n):
                y[i] = step * i

        return gpubuild.jax.op(ramp)

    assert [each(3).tolist() for each in (make(1), make(2))] == [[0, 1, 2], [0, 2, 4]]


def test_the_structs_are_those_of_jaxlibs_header(tmp_path):
    """A CPU has no stream to ask for, so only this holds that part of the interface there."""
    ordinal = _ffi._OrdinalQuery
    places = {
        "offsetof(XLA_FFI_Api, XLA_FFI_Stream_Get)": _ffi._Api.get_stream.offset,
        "offsetof(XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get)": _ffi._Api.get_ordinal.offset,
        "offsetof(XLA_FFI_CallFrame, ctx)": _ffi.CallFrame.context.offset,
        "offsetof(XLA_FFI_Stream_Get_Args, ctx)": _ffi._StreamQuery.context.offset,
        "offsetof(XLA_FFI_Stream_Get_Args, stream)": _ffi._StreamQuery.answer.offset,
        "offsetof(XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal)": ordinal.answer.offset,
        "sizeof(XLA_FFI_Stream_Get_Args)": ctypes.sizeof(_ffi._StreamQuery),
        "sizeof(XLA_FFI_DeviceOrdinal_Get_Args)": ctypes.sizeof(ordinal),
    }
    lines = [f'static_assert({place} == {ours}, "");' for place, ours in places.items()]
    (source := tmp_path / "a.cc").write_text("\n".join(["#include <xla/ffi/api/c_api.h>", *lines]))
    subprocess.run(["c++", "-fsyntax-only", "-I", jax.ffi.include_dir(), source], check=True)


def test_shards_exports_and_an_exit_with_work_under_way():
    program = """if True:
        import jax, jax.export, numpy as np
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        jax.config.update("jax_num_cpu_devices", 2)
        from operators.test_jax import expected, gradients, same, weigh

        mesh, x, w = Mesh(jax.devices(), "i"), np.eye(4, 3, dtype="f"), np.ones(3, "f")
        spread = jax.device_put(x, NamedSharding(mesh, P("i")))
        sharded = jax.shard_map(weigh, mesh=mesh, in_specs=(P("i"), P()), out_specs=P("i"))
        for function in (weigh, sharded):
            same(jax.jit(function)(spread, w), expected(x, w))
            same(gradients(function)(spread, w), gradients(expected)(x, w))
        checks = [jax.export.DisabledSafetyCheck.custom_call("gpubuild_launch")]
        rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 3"), "f")
        exported = jax.export.export(jax.jit(weigh), disabled_checks=checks)(rows, w)
        same(exported.call(x, w), expected(x, w))
        loop = jax.jit(lambda x: jax.lax.fori_loop(0, 2000, lambda _, x: weigh(-x, w), x))
        loop(np.ones((5000, 3), "f"))
    """
    paths = os.pathsep.join(sys.path)
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)


def test_errors(random):
    x = random(3, 4)
    for problem, call in {
        "is 4 in argument 'x', but 5 in argument 'w'": lambda: weigh(x, random(5)),
        "no overload": lambda: weigh(x.astype(jnp.bfloat16), x[0]),
        "'w': expected an array": lambda: weigh(x, None),
        "lacks 'w'": lambda: weigh(x),
        "pool has no backward": lambda: jax.grad(pool)(x[0], None),
        "weigh_backward has no": lambda: jax.grad(lambda x: gradients(weigh)(x, x)[0][0])(x[0]),
    }.items():
        with pytest.raises(gb.ArgumentError, match=problem):
            call()
    with (
        jax.default_device(jax.devices("cpu")[0]),
        pytest.raises((RuntimeError, ValueError), match=r"KernelError: .*index 7 is out of"),
    ):
        count(np.int32([7]), 3).block_until_ready()
