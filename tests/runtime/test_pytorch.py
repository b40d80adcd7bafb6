"""A plain launch is never silently wrong under PyTorch's autograd, tracers, streams or graphs."""

import numpy as np
import pytest

import gpubuild as gb

torch = pytest.importorskip("torch")

SLOW = 30_000_000
"""Cycles for which a stream is kept busy."""


@gb.kernel
def scale(factor: gb.f32, x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    i = gb.global_idx.x
    if i < len(y):
        y[i] = factor * x[i]


@gb.kernel
def total(x: gb.Array[gb.f32], k: gb.Array[int], y: gb.Array[gb.f32]) -> None:
    found = gb.f32(0)
    for i in gb.forall(len(k)):
        found += x[k[i]]
    y[0] = found


@gb.kernel
def largest(x: gb.Array[gb.f32]):
    found = x[0]
    for i in gb.forall(len(x)):
        found = max(found, x[i])
    return found


@pytest.fixture(params=["cpu", "cuda"])
def ones(request):
    """Makes tensors on a device, on which `scale` already has its fast path."""
    request.getfixturevalue(request.param)

    def ones(**options):
        return torch.ones(4, device=request.param, **options)

    scale._launchers.clear()
    for _ in range(2):
        scale[1, 4](1.0, ones(), ones())
    return ones


def test_writing_what_autograd_has_saved_is_noticed(ones):
    for view in (lambda t: t, lambda t: t[::2]):
        saved = ones()
        loss = (ones(requires_grad=True) * saved).sum()
        scale[1, 4](1.0, saved, ones())
        loss.backward(retain_graph=True)
        scale[1, 4](3.0, ones(), view(saved))
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    with torch.inference_mode():
        scale[1, 4](3.0, ones(), y := ones())
    assert y.tolist() == [3] * 4


def test_a_tensor_that_requires_grad_needs_grad_to_be_off(ones):
    leaf, y = torch.nn.Parameter(ones()), ones()
    for name, arguments in [
        ("x", (1.0, leaf * 2, y)),
        ("y", (1.0, y, leaf)),
        ("factor", (leaf.sum(), y, y)),
    ]:
        with pytest.raises(gb.ArgumentError, match=f"'{name}'.*would not see"):
            scale[1, 4](*arguments)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(gb.ArgumentError, match="'x'"):
        scale[1, 4](1.0, torch.autograd.forward_ad.make_dual(ones(), ones()), y)
    with torch.no_grad():
        scale[1, 4](leaf.sum(), leaf, leaf)
    assert leaf.tolist() == [4] * 4

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            scale[1, 4](3.0, x, y := torch.empty_like(x))
            return y

        @staticmethod
        def backward(context, gradient):
            return Triple.apply(gradient)

    Triple.apply(leaf).sum().backward()
    assert leaf.grad.tolist() == [3] * 4


def doubled(x):
    scale[1, 4](2.0, x, y := torch.zeros_like(x))
    return y + 1


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_tracers_refuse_a_launch(ones):
    from torch.fx.experimental.proxy_tensor import make_fx

    for trace in (
        lambda: make_fx(doubled)(ones()),
        lambda: make_fx(doubled, pre_dispatch=True)(ones()),
        lambda: torch.jit.trace(doubled, ones()),
    ):
        with pytest.raises(gb.ArgumentError, match="tracing"):
            trace()
    with pytest.raises(gb.ArgumentError):
        torch.vmap(doubled)(torch.stack([ones(), ones()]))


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
def test_torch_compile_runs_a_launch_between_its_graphs(ones):
    compiled = torch.compile(doubled, backend="eager")
    for value in (1, 2, 3):
        assert compiled(ones() * value).tolist() == [2 * value + 1] * 4


def test_a_tensor_with_no_memory_is_refused(ones):
    class Wrapper(torch.Tensor):
        __torch_dispatch__ = classmethod(lambda *_: NotImplemented)

    freed = ones()
    part = freed[1:]
    freed.untyped_storage().resize_(0)
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (4,), device=freed.device)
    for number in range(3):  # A report of the failure must not show such a tensor.
        with pytest.raises(gb.ArgumentError, match="'x'"):
            scale[1, 4](1.0, (freed, part, wrapper)[number], ones())


def test_memory_is_kept_for_a_launch_on_another_stream(cuda):
    side = torch.cuda.Stream()
    for _ in range(4):
        x, y = torch.full((4096,), 7.0, device="cuda"), torch.zeros(4096, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(SLOW)
            scale.over(4096)(1.0, x, y)
        del x
        others = [torch.full((4096,), -1.0, device="cuda") for _ in range(4)]
        torch.cuda.synchronize()
        assert set(y.tolist()) == {7}, others


def test_copies_and_command_lists_follow_the_current_stream(cuda):
    x, y = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    ours = cuda.zeros(4, np.float32)
    with cuda.record() as steps:
        scale[1, 4](1.0, x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLOW)
        x.fill_(5)
        torch.cuda._sleep(SLOW)
        ours.copy_from(x)
        x.fill_(3)
        version = y._version
        steps.run()
        assert (y.tolist(), y._version) == ([3] * 4, version + 1)
    assert ours.to_numpy().tolist() == [5] * 4


def test_streams_of_either_kind_are_taken(cuda):
    stream, x, y = cuda.stream(), cuda.zeros(4, np.float32), cuda.zeros(4, np.float32)
    view = torch.from_dlpack(x)
    for value, side in enumerate([torch.cuda.Stream(), torch.Stream("cuda")], 1):
        with side if type(side) is torch.Stream else torch.cuda.stream(side):
            torch.cuda._sleep(SLOW)
            view.fill_(value)
        stream.wait(side)
        scale[1, 4, stream](1.0, x, y)
        scale[1, 4, side](2.0, y, y)
        assert y.to_numpy().tolist() == [2 * value] * 4


def test_launches_are_captured_in_a_graph(cuda):
    x, y = torch.ones(2048, device="cuda"), torch.zeros(8, device="cuda")
    k = torch.arange(2048, dtype=torch.int32, device="cuda")
    ours = cuda.zeros(4, np.float32)

    def work():
        total(x, k, y[:1])
        scale[1, 4](2.0, x[::2], ours)
        scale[1, 4](3.0, ours, y[2::2])

    with torch.cuda.stream(side := torch.cuda.Stream()):
        side.wait_stream(torch.cuda.default_stream())
        for _ in range(3):
            work()
    for stream in (None, side):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
            for waits in (lambda: largest(x), lambda: scale[1, 4](1.0, x, np.ones(4, np.float32))):
                with pytest.raises(gb.LaunchError, match="graph is being captured"):
                    waits()
            work()
        for value in (2, 5):
            x.fill_(value)
            graph.replay()
            assert y.tolist() == [2048 * value, 0, *[6 * value, 0] * 3]
            assert ours.to_numpy().tolist() == [2 * value] * 4


def test_cupy_captures_launches_too(cuda):
    cupy = pytest.importorskip("cupy")
    x, y, k = cupy.ones(8, np.float32), cupy.zeros(8, np.float32), cupy.arange(8, dtype=np.int32)
    cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        for warm_ups in (1, 3):
            for _ in range(warm_ups):
                scale[1, 8](2.0, x, y)
            stream.begin_capture()
            scale[1, 8](2.0, x, y)
            total(y, k, y[:1])
            graph = stream.end_capture()
            x += 1
            graph.launch()
            assert y.tolist() == [16 * x[0].item(), *[2 * x[0].item()] * 7]
        cuda.stream().wait(stream)
    cuda.synchronize()
