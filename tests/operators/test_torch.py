"""Operators give what the same arithmetic in PyTorch does, under each of its transforms."""

import functools
import io

import pytest

import gpubuild as gb
import gpubuild.torch
from operators import kernels

torch = pytest.importorskip("torch")
same = torch.testing.assert_close

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]

weigh = pytest.fixture(scope="module", name="weigh")(
    lambda: gpubuild.torch.op(
        "tests::weigh", kernels.weigh, backward=kernels.weigh_backward, saved=["y"]
    )
)
top = pytest.fixture(scope="module", name="top")(
    lambda: gpubuild.torch.op("tests::top", kernels.top, **kernels.TOP)
)
add_to = pytest.fixture(scope="module", name="add_to")(
    lambda: gpubuild.torch.op("tests::add_to", kernels.add_to)
)
count = pytest.fixture(scope="module", name="count")(
    lambda: gpubuild.torch.op("tests::count", kernels.count)
)


def expected(x, w, gain=2.0):
    return x.exp() * w * gain


@pytest.fixture(params=["cpu", "cuda"])
def random(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    torch.manual_seed(0)
    return functools.partial(torch.randn, device=request.param)


def with_gradients(function, *tensors):
    leaves = [tensor.detach().requires_grad_() for tensor in tensors]
    result = function(*leaves)
    return result.detach().clone(), *torch.autograd.grad(result.sin().sum(), leaves)


def test_calls_and_gradients(weigh, random):
    assert isinstance(weigh, torch.library.CustomOpDef)
    assert weigh.__doc__ == kernels.weigh.__doc__
    for shape in [(5,), (3, 5), (2, 3, 5), (0, 5), (300, 64), (3, 5), (3, 5)]:
        x, w = random(shape) / 4, random(shape[-1]) / 4
        same(with_gradients(weigh, x, w), with_gradients(expected, x, w), rtol=1e-4, atol=1e-4)
        same(torch.ops.tests.weigh(w=w, x=x, gain=3), expected(x, w, 3))
    x, w = random(6, 4).T, random(13)[1::2]
    same(weigh(x, w), expected(x, w))
    same(weigh(torch._neg_view(x), w), expected(-x, w))
    with torch.inference_mode():
        same(weigh(x * 1, w), expected(x, w))
    assert weigh(x.to("meta"), w.to("meta")).shape == x.shape


def test_opcheck_and_gradcheck(weigh, top, add_to, count, random):
    x, w = (random(s, dtype=torch.float64, requires_grad=True) for s in [(2, 3, 4), 4])
    assert torch.autograd.gradcheck(weigh, (x, w, 0.5), check_batched_grad=True, nondet_tol=1e-12)
    for operator, arguments in [
        (weigh, (x, w)),
        (top, (random(3, 4, requires_grad=True), random(4))),
        (add_to, (random(3), random(3), 2.0)),
        (count, ((random(9) > 0).int(), 3)),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_a_grid_an_integer_output_and_fewer_gradients(top, random):
    x, bias = random(2, 3, 7, requires_grad=True), random(7, requires_grad=True)
    best, where = top(x, bias)
    theirs = (x + bias).max(-1)
    same((best, where), (theirs.values, theirs.indices.int()))
    best.sin().sum().backward()
    same(x.grad, *torch.autograd.grad(theirs.values.sin().sum(), x))
    assert bias.grad is None


def test_outputs_start_as_zeros_and_may_be_sized_by_an_argument(count, random):
    keys = (random(100).abs() * 2).int().clamp(max=4)
    for bins in (5, 8, 8, 8, 5):
        random(bins)  # Leaves its memory for the output.
        same(count(keys, bins), torch.bincount(keys, minlength=bins).int())


def test_optional_arrays_literals_and_an_infinite_default(random):
    pool, x, mask = gpubuild.torch.op("tests::pool", kernels.pool), random(9).abs(), random(9)
    for _ in range(3):
        same(pool(x, None), x.sum())
        same(pool(x, mask), x @ mask)
        same(pool(x, None, "max"), x.max())
        same(pool(x, None, limit=0.5), x.clamp(max=0.5).sum())
    same(torch.compile(pool, fullgraph=True, backend="aot_eager")(x, None, "max"), x.max())


def test_complex_numbers_and_views_in_place(random):
    square = gpubuild.torch.op("tests::square", kernels.square, backward=kernels.square_backward)
    z = random(12, dtype=torch.complex64)
    same(square(z[1::3].conj()), (1 + 1j) * z[1::3].conj() ** 2)
    for factor in (2 - 1j, 3.0, 2 - 1j):
        ours = with_gradients(lambda z, f=factor: square(z[::2], f).imag, z)
        same(ours, with_gradients(lambda z, f=factor: (f * z[::2] ** 2).imag, z))


def test_mutation(add_to, random):
    x, y = random(4), random(8)
    before, version = y.clone(), y._version
    assert add_to(x, y[::2], 3) is None
    before[::2] += 3 * x
    same(y, before)
    assert y._version > version

    @torch.compile(fullgraph=True, backend="aot_eager")
    def twice(x, y):
        add_to(x, y)
        add_to(y * 1, y)

    twice(x, y := torch.zeros_like(x))
    same(y, 2 * x)
    with pytest.raises(gb.ArgumentError, match=r"writes 'y'.*no_grad"):
        add_to(x, torch.nn.Parameter(y) * 1)
    with torch.no_grad():
        add_to(x, leaf := torch.nn.Parameter(y))
    same(leaf.detach(), 3 * x)


def test_compile_with_dynamic_shapes(weigh, random):
    from torch._dynamo.testing import CompileCounterWithBackend

    # Inductor needs a C++ compiler for the CPU, and has nothing there to do with an operator.
    counter = CompileCounterWithBackend("inductor" if random(1).is_cuda else "aot_eager")
    model = torch.compile(
        lambda x, w: weigh(x / 4, w), fullgraph=True, dynamic=True, backend=counter
    )
    for shape in [(3, 5), (4, 7), (9, 2)]:
        x, w = random(shape), random(shape[-1])
        same(with_gradients(model, x, w), with_gradients(lambda x, w: expected(x / 4, w), x, w))
    assert counter.frame_count == 1


def test_sizes_that_depend_on_data(weigh, random):
    def model(x, w):
        return weigh(x[:, x[0] > 0], w[x[0] > 0])

    x, w = random(3, 9), random(9)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        same(torch.compile(model, fullgraph=True, backend="aot_eager")(x, w), model(x, w))


def test_export(weigh, random):
    class Model(torch.nn.Module):
        def forward(self, x, w):
            return weigh(x, w, 0.5)

    shapes = {0: torch.export.Dim("rows")}, None
    program = torch.export.export(Model(), (random(3, 5), random(5)), dynamic_shapes=shapes)
    torch.export.save(program, file := io.BytesIO())
    x, w = random(8, 5), random(5)
    same(torch.export.load(io.BytesIO(file.getvalue())).module()(x, w), expected(x, w, 0.5))


def test_vmap_folds_or_loops(weigh, top, add_to, random, monkeypatch):
    from gpubuild._operators.signature import Signature

    launches, launch = [], Signature.launch
    monkeypatch.setattr(Signature, "launch", lambda *a: launches.append(launch(*a)))
    x, w = random(4, 3, 5), random(4, 5)
    for axes, arguments, count in [
        ((0, None), (x, w[0]), 1),
        ((1, None), (x, w[0]), 1),
        ((0, 0), (x, w), 4),
        ((None, 0), (x[0], w), 4),
        ((0, 0), (x[:0], w[:0]), 0),
    ]:
        launches.clear()
        same(torch.vmap(weigh, axes)(*arguments), torch.vmap(expected, axes)(*arguments))
        assert len(launches) == count
    for function in (lambda f: torch.vmap(f), lambda f: torch.vmap(torch.vmap(f, (0, None)))):
        same(with_gradients(function(weigh), x, w), with_gradients(function(expected), x, w))
    same(torch.vmap(top, (0, None))(x, w[0])[0], (x + w[0]).amax(-1))
    y = torch.zeros_like(w.T.contiguous())
    torch.vmap(lambda x, y: add_to(x, y) or y, (None, 1))(w[0], y)
    same(y.T, w[0].expand(4, 5))
    with pytest.raises(gb.ArgumentError, match="writes 'y', which has no batch axis"):
        torch.vmap(add_to, (0, None))(w, w[0].clone())


def test_each_sample_gets_its_own_gradient_of_a_weight(weigh, random):
    x, w = random(4, 3, 5) / 4, random(5)
    for transform in (
        lambda f: torch.vmap(torch.func.grad(lambda *a: f(*a).sin().sum(), (0, 1)), (0, None)),
        lambda f: torch.func.grad(lambda *a: torch.vmap(f, (0, None))(*a).sin().sum(), (0, 1)),
        lambda f: torch.func.jacrev(f, (0, 1)),
    ):
        same(transform(weigh)(x, w), transform(expected)(x, w))


def test_derivatives_that_it_lacks_are_errors(weigh, random):
    x, w = random(3, requires_grad=True), random(3)
    with pytest.raises(gb.ArgumentError, match="forward-mode"):
        torch.func.jvp(lambda w: weigh(x.detach(), w), (w,), (w,))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(gb.ArgumentError, match="'w'"):
        weigh(x, torch.autograd.forward_ad.make_dual(w, w))
    (first,) = torch.autograd.grad(weigh(x, w).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first.sum().backward()
    gradient = torch.func.grad(lambda x: weigh(x, w).sum())
    with pytest.raises(RuntimeError, match="has no backward"):
        torch.func.grad(lambda x: gradient(x).sum())(x)


def test_autocast_finds_an_overload(weigh, random):
    x, w, matrix = random(3, 4), random(4), random(4, 4) / 4
    with pytest.raises(gb.ArgumentError, match="no overload"):
        weigh(x.bfloat16(), w)

    def model(function, x, w):
        with torch.autocast(x.device.type, torch.bfloat16):
            return function(x @ matrix, w)

    theirs = with_gradients(functools.partial(model, lambda x, w: expected(x.float(), w)), x, w)
    ours = functools.partial(model, weigh)
    for function in (ours, torch.compile(ours, fullgraph=True, backend="aot_eager")):
        same(with_gradients(function, x, w), theirs, rtol=1e-2, atol=1e-2)
    with torch.autocast(x.device.type):
        assert weigh(x.double(), w.double()).dtype is torch.float64


def test_pytorchs_own_ways_to_watch_or_change_an_operator(random):
    from torch.fx.experimental.proxy_tensor import make_fx

    operator, x, w = gpubuild.torch.op("tests::changed", kernels.weigh), random(3), random(3)
    for trace in (lambda f: make_fx(f)(x, w), lambda f: torch.jit.trace(f, (x, w))):
        same(trace(lambda x, w: operator(x, w))(w, x), expected(w, x))
    operator.register_autograd(lambda ctx, dy: (7 * dy, None, None)[: len(ctx.needs_input_grad)])
    same(torch.func.grad(lambda x: operator(x, w).sum())(x), torch.full_like(x, 7))
    operator.register_autocast(x.device.type, torch.float64)
    with torch.autocast(x.device.type):
        assert operator(x, w).dtype is torch.float64
    operator.register_kernel(x.device.type, lambda x, w: x - w)
    same(operator(x, w), x - w)


def test_bad_calls(weigh, count, random):
    x = random(3, 4)
    for function in (weigh, lambda *a: weigh(*(each.to("meta") for each in a))):
        with pytest.raises(gb.ArgumentError, match="is 4 in argument 'x', but 5 in argument 'w'"):
            function(x, random(5))
    with pytest.raises(gb.ArgumentError, match=r"'x' is on .*, but 'w' is on"):
        weigh(x, torch.ones(4, device="cpu" if x.is_cuda else "meta"))
    (freed := random(4)).untyped_storage().resize_(0)
    with pytest.raises(gb.ArgumentError, match="'w' has no memory"):
        weigh(x, freed)
    with pytest.raises(gb.KernelError, match="index 7 is out of bounds"):
        count(torch.tensor([7], dtype=torch.int32), 3)


def test_a_kernel_that_is_compiled_again_is_followed():
    step = 1

    @gb.kernel(shapes="(n)->(n)")
    def some(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
        for i in gb.forall(len(x)):
            if step == 1 or i % step == 0:
                y[i] = x[i]

    operator, x = gpubuild.torch.op("tests::some", some), torch.ones(64)
    for step in (1, 1, 1, 2, 2, 1):
        assert operator(x).sum() == 64 // step


def test_the_current_stream_and_graphs(weigh, cuda):
    x, w = torch.zeros(256, 512, device="cuda"), torch.ones(512, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        for value in range(4):
            torch.cuda._sleep(10_000_000)
            same(weigh(x.fill_(value), w), expected(x, w))
    side.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = with_gradients(weigh, x, w)
    for value in (0.25, 0.5):
        x.fill_(value)
        graph.replay()
        same(found, with_gradients(expected, x, w), rtol=1e-4, atol=1e-4)


def test_reduce_overhead(weigh, cuda):
    from torch._dynamo.utils import counters

    counters.clear()
    model = torch.compile(lambda x, w: weigh(x / 4, w), mode="reduce-overhead", fullgraph=True)
    for _ in range(5):
        torch.compiler.cudagraph_mark_step_begin()
        x, w = torch.randn(300, 64, device="cuda"), torch.randn(64, device="cuda")
        theirs = with_gradients(lambda x, w: expected(x / 4, w), x, w)
        same(with_gradients(model, x, w), theirs, rtol=1e-3, atol=1e-3)
    assert not counters["inductor"]["cudagraph_skips"]
