"""An operator's gradients, and the errors where PyTorch would otherwise give wrong ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch._library.autograd import make_autograd_impl
from torch._library.utils import fill_defaults
from torch.autograd import forward_ad

from gpubuild_runtime import ArgumentError

from .._operators.backward import Backward
from .._operators.signature import Signature
from ._implementation import as_tuple

_BACKENDS = "CPU", "CUDA"


def register_backward(
    operator: Any, signature: Signature, backward: Backward, run: Callable[..., Sequence[Any]]
) -> None:
    arrays = signature.arrays

    def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        outputs = as_tuple(output)
        ctx.scalars = [None if k in arrays else value for k, value in enumerate(inputs)]
        ctx.save_for_backward(*(inputs[k] for k in arrays), *(outputs[k] for k in backward.saved))

    def gradients(ctx: Any, *of_outputs: Any) -> tuple[Any, ...]:
        arguments, tensors = list(ctx.scalars), ctx.saved_tensors
        for k, tensor in zip(arrays, tensors, strict=False):
            arguments[k] = tensor
        found = backward.gradients(run, arguments, of_outputs, tensors[len(arrays) :])
        return tuple(found[: len(ctx.needs_input_grad)])

    operator.register_autograd(gradients, setup_context=save)


def register_checks(operator: Any, signature: Signature, run: Callable[..., Any]) -> None:
    """Stand before `custom_op`'s own autograd kernel.

    That one drops forward-mode tangents, lets a mutation cut the graph, and fails under
    `torch.func.grad`. Where the dispatcher has nothing more to do, this one calls `run` itself.
    """
    overload = operator._opoverload
    usual, under_transforms = make_autograd_impl(overload, operator), _for_functorch(operator)
    below, after = torch._C._AutoDispatchBelowAutograd, torch._C._after_autograd_keyset

    plain = [torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)) for key in _BACKENDS]
    kernels, is_plain = dict(operator._backend_fns), dict[int, bool]()

    def differentiate(keyset: Any, *arguments: Any) -> Any:
        if forward_ad._current_level >= 0:
            for parameter, value in zip(signature.inputs, arguments, strict=False):
                if torch.is_tensor(value) and forward_ad.unpack_dual(value).tangent is not None:
                    raise ArgumentError(
                        f"{signature.name} has no forward-mode derivative, and "
                        f"{parameter.name!r} has a tangent"
                    )
        if not (torch.is_grad_enabled() and _any_requires_grad(arguments)):
            if (bits := keyset.raw_repr()) not in is_plain:
                is_plain[bits] = keyset & after in plain
            if is_plain[bits] and operator._backend_fns == kernels:
                return run(*arguments)
            with below():
                return overload.redispatch(keyset & after, *arguments)
        if signature.mutated:
            raise ArgumentError(
                f"{signature.name} writes {signature.inputs[signature.mutated[0]].name!r}, so it "
                "has no backward, and an argument requires grad: call it under torch.no_grad()"
            )
        if torch._C._are_functorch_transforms_active():
            with enable_single_level_autograd_function():
                return under_transforms(*arguments, keyset & after)
        return usual(keyset, *arguments)

    rule = torch._disable_dynamo(differentiate)
    for key in _BACKENDS:
        operator._lib.impl(operator._name, rule, f"Autograd{key}", with_keyset=True)


def _any_requires_grad(arguments: Sequence[Any]) -> bool:
    return True in [getattr(each, "requires_grad", False) for each in arguments]


def _for_functorch(operator: Any) -> Any:
    """Records a call at the innermost `torch.func` level, and hands it on to the others."""
    overload = operator._opoverload

    def forward(ctx: Any, *given: Any) -> Any:
        *arguments, keyset = given
        # A Function switches both off, but the outer levels have yet to record the call.
        with (
            torch.enable_grad(),
            forward_ad._set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            output = overload.redispatch(keyset, *arguments)
        if operator._setup_context_fn:
            inputs, _ = fill_defaults(overload._schema, arguments, {})
            operator._setup_context_fn(ctx=ctx, inputs=inputs, output=output)
        return output

    def backward(ctx: Any, *of_outputs: Any) -> tuple[Any, ...]:
        if operator._backward_fn is None:
            raise RuntimeError(f"{overload} has no backward, so it cannot be differentiated")
        found = as_tuple(operator._backward_fn(ctx, *of_outputs))
        return (*found, None)

    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(operator._name, (torch.autograd.function._SingleLevelFunction,), members)
    return function.apply
