"""The sample library gives PyTorch's results, and a transformer learns as well with it."""

import os
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from benchmarks.operators import reference, transformer  # noqa: E402

pytestmark = pytest.mark.long


@pytest.fixture(scope="module", autouse=True)
def _sample():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "samples/operators/src")
        yield


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    torch.manual_seed(0)
    return request.param


def inputs_for(name, rows, n, place):
    def random(*shape):
        return torch.randn(shape, dtype=torch.bfloat16, device=place, requires_grad=True)

    if name == "rotary":
        angles = 9 * torch.rand(rows, n // 2, device=place)
        return random(2, rows, 3, n // 2 * 2), angles.cos(), angles.sin()
    if name == "cross_entropy":
        labels = torch.randint(n, (2, rows), device=place)
        labels[0, 0] = -100
        return random(2, rows, n), labels
    return random(2, rows, n), random(n) if name == "rms_norm" else random(2, rows, n)


def results(function, inputs):
    """The output, and the gradients for a fixed gradient of that."""
    output, leaves = function(*inputs), [x for x in inputs if x.requires_grad]
    gradient = torch.arange(output.numel(), device=output.device).view(output.shape) % 5 - 2
    found = output.detach(), *torch.autograd.grad(output, leaves, gradient.to(output.dtype))
    return [each.float().cpu().numpy() for each in found], gradient


def assert_near(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2**-7, atol=1e-4 * abs(theirs).max())


@pytest.mark.parametrize("name", transformer.NAMES)
def test_each_operator_and_its_backward(name, place):
    ours = getattr(transformer.operators("ours"), name)
    for rows, n in [(1, 2), (5, 64), (3, 1001), (300, 1024), (2, 20000)]:
        inputs = inputs_for(name, rows, n, place)
        exact = [x.float() if x.is_floating_point() else x for x in inputs]
        assert_near(results(ours, inputs)[0], results(getattr(reference, name), exact)[0])


@pytest.mark.parametrize("tokens", [(), (5,), (1, 5), (2, 1), (2, 5)])
def test_the_angles_of_a_rotation_are_broadcast(tokens, place):
    x, angles = inputs_for("rotary", 5, 16, place)[0], 9 * torch.rand(*tokens, 8, device=place)
    found = results(transformer.operators("ours").rotary, (x, angles.cos(), angles.sin()))
    assert_near(found[0], results(reference.rotary, (x.float(), angles.cos(), angles.sin()))[0])


@pytest.mark.parametrize("name", transformer.NAMES)
def test_the_same_in_jax(name, place):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    from transformer_ops import jax as ours

    inputs = inputs_for(name, 5, 200, "cpu")
    exact = [x.float() if x.is_floating_point() else x for x in inputs]
    expected, gradient = results(getattr(reference, name), exact)
    with jax.default_device(jax.devices(place)[0]):
        arrays = [jax.numpy.asarray(x.detach().numpy()) for x in exact]
        count = len(expected) - 1
        leaves = (array.astype("bfloat16") for array in arrays[:count])
        output, backward = jax.vjp(lambda *a: getattr(ours, name)(*a, *arrays[count:]), *leaves)
        found = output, *backward(jax.numpy.asarray(gradient.numpy(), output.dtype))
    assert_near([np.asarray(each, np.float32) for each in found], expected)


def test_a_transformer_learns_as_with_pytorchs_operators(place):
    size = transformer.Size(layers=1, width=32, heads=2, words=16, batch=4, length=16)
    ours, theirs = (transformer.train(whose, 60, place, size) for whose in ("ours", "PyTorch"))
    assert np.mean(ours[-10:]) < 0.9 * ours[0]
    np.testing.assert_allclose(ours, theirs, rtol=0.01)
