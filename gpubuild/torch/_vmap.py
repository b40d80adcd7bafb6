"""The batching rule: one launch where the batch can join `...`, and otherwise a loop."""

from __future__ import annotations

from typing import Any

import torch

from gpubuild_runtime import ArgumentError

from ._implementation import Implementation, as_tuple, from_tuple


def register_vmap(operator: Any, implementation: Implementation) -> None:
    signature = implementation.signature

    def rule(info: Any, axes: tuple[int | None, ...], *given: Any) -> tuple[Any, Any]:
        size = info.batch_size
        moved = (a if x is None else a.movedim(x, 0) for a, x in zip(given, axes, strict=True))
        arguments = [*moved, *signature.defaults[len(given) :]]
        batched = [k < len(axes) and axes[k] is not None for k in range(len(arguments))]
        for k in signature.mutated:
            if arguments[k] is not None and not batched[k]:
                raise ArgumentError(
                    f"{signature.name} writes {signature.inputs[k].name!r}, which has no batch "
                    "axis under vmap, while other arguments have one"
                )
        if signature.folds(batched):
            for k, parameter in enumerate(signature.inputs):
                argument = arguments[k]
                if signature.has_batch_axes(parameter) and not (batched[k] or argument is None):
                    arguments[k] = argument.expand(size, *argument.shape)
            outputs = as_tuple(operator(*arguments[: len(given)]))
        elif size == 0:
            pairs = zip(arguments, batched, strict=True)
            one = implementation.fake(*(a.new_empty(a.shape[1:]) if b else a for a, b in pairs))
            outputs = tuple(each.new_empty(0, *each.shape) for each in as_tuple(one))
        else:
            pairs = zip(arguments[: len(given)], batched, strict=False)
            items = zip(*(a.unbind() if b else [a] * size for a, b in pairs), strict=True)
            each = (as_tuple(operator(*item)) for item in items)
            outputs = tuple(map(torch.stack, zip(*each, strict=True)))
        return from_tuple(outputs), from_tuple([0] * len(outputs))

    operator.register_vmap(torch._disable_dynamo(rule))
