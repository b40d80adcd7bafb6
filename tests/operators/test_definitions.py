"""What cannot be an operator is refused with the reason, whichever the framework."""

import subprocess
import sys

import pytest

import gpubuild as gb
from gpubuild._operators.backward import signatures
from operators import kernels


@gb.kernel
def count(n: int) -> int:
    found = 0
    for i in gb.forall(n):
        found += i % 2
    return found


def test_importing_needs_no_framework():
    program = (
        "import sys, gpubuild.torch, gpubuild.jax; print({'torch', 'jax'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("problem", "kernel", "options"),
    [
        ("is made of a kernel", len, {}),
        ("it returns a value", count, {}),
        ("needs a grid", kernels.top, {}),
        ("takes no `launch`", kernels.count, {"launch": len}),
        ("has no `backward`", kernels.count, {"saved": ["counts"]}),
        ("writes 'y'.*never both", kernels.add_to, {"backward": kernels.count}),
        (r"`saved` is \['x'\]", kernels.top, kernels.TOP | {"saved": "x"}),
        ("`differentiable` is", kernels.top, kernels.TOP | {"differentiable": ["x", "x"]}),
        (r"gradients of \['x', 'bias'\]", kernels.top, kernels.TOP | {"differentiable": None}),
        ("these: the gradient of best, x, bias$", kernels.top, kernels.TOP | {"saved": ()}),
    ],
)
def test_refusals(problem, kernel, options):
    usual = dict.fromkeys(["backward", "differentiable", "launch", "backward_launch"])
    with pytest.raises(gb.ArgumentError, match=problem):
        signatures(kernel, **usual | {"saved": ()} | options, backend="cpu")
