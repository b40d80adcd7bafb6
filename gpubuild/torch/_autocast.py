"""Under autocast, casts the tensors of a call that no overload takes as they are."""

from __future__ import annotations

import functools
from typing import Any

import torch

from .._operators.signature import Signature
from ._implementation import torch_dtype

_CASTABLE = torch.float16, torch.bfloat16, torch.float32
"""As for PyTorch's own operators, f64 is left alone."""
_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}


def register_autocast(operator: Any, signature: Signature) -> None:
    fixed: dict[str, Any] = {}

    @functools.cache
    def dtypes_for(given: tuple[Any, ...], preferred: Any) -> tuple[Any, ...]:
        choices = []
        for overload in signature.overloads:
            own = {p.name: torch_dtype(p.dtype) for p in overload.declared if p.kind != "value"}
            wanted = tuple(own.get(signature.inputs[k].name) for k in signature.arrays)
            triples = zip(signature.arrays, given, wanted, strict=True)
            if all(
                a is b or (a in _CASTABLE and b in _CASTABLE and k not in signature.mutated)
                for k, a, b in triples
            ):
                choices.append(wanted)
        return max(
            choices,
            key=lambda each: (each == given, each.count(preferred), each.count(torch.float32)),
            default=given,
        )

    def cast(device_type: str, keyset: Any, *given: Any) -> Any:
        arguments = [*given, *[None] * (len(signature.inputs) - len(given))]
        tensors = [arguments[k] for k in signature.arrays]
        dtypes = tuple(None if tensor is None else tensor.dtype for tensor in tensors)
        if device_type in fixed:
            dtypes = tuple(
                fixed[device_type] if dtype in _CASTABLE and k not in signature.mutated else dtype
                for k, dtype in zip(signature.arrays, dtypes, strict=True)
            )
        dtypes = dtypes_for(dtypes, torch.get_autocast_dtype(device_type))
        own = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEYS[device_type]))
        with torch._C._ExcludeDispatchKeyGuard(own):
            for k, tensor, dtype in zip(signature.arrays, tensors, dtypes, strict=True):
                if tensor is not None and tensor.dtype is not dtype:
                    arguments[k] = tensor.to(dtype)
            return operator(*arguments[: len(given)])

    for device_type, key in _KEYS.items():
        rule = functools.partial(torch._disable_dynamo(cast), device_type)
        operator._lib.impl(operator._name, rule, key, with_keyset=True)

    # PyTorch's own method would refuse to register a second rule.
    def register(device_type: str, cast_inputs: Any) -> None:
        fixed[device_type] = cast_inputs

    operator.register_autocast = register
