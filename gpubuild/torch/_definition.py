"""Registers an operator with PyTorch: its schema, its implementations and its rules."""

from __future__ import annotations

import json
import re
from typing import Any

import torch

from gpubuild_runtime import ArgumentError
from gpubuild_runtime._format.datatypes import Scalar
from gpubuild_runtime._format.manifest import Parameter

from .._operators.backward import Backward
from .._operators.signature import Signature
from . import _autograd
from ._autocast import register_autocast
from ._implementation import Implementation, as_tuple, has_no_spelling
from ._vmap import register_vmap

_OLDEST = "2.6"


def backend() -> str:
    """The backend that this PyTorch is likely to need. Asking for a GPU would start CUDA."""
    return "nvvm" if torch.version.cuda else "cpu"


def define(name: str, signature: Signature, backward: Backward | None) -> Any:
    """The `CustomOpDef`."""
    if torch.__version__ < _OLDEST:
        raise ImportError(f"gpubuild.torch needs PyTorch {_OLDEST}, and has {torch.__version__}")
    if not re.fullmatch(r"[A-Za-z_]\w*::[A-Za-z_]\w*", name, re.ASCII):
        raise ArgumentError(f"an operator's name has the form 'library::name', unlike {name!r}")
    if not signature.arrays:
        raise ArgumentError(f"{signature.name} takes no array, so nothing would choose its device")
    implementation = Implementation(signature)
    operator = torch.library.custom_op(
        name,
        implementation.run,
        mutates_args=[signature.inputs[k].name for k in signature.mutated],
        device_types="cpu",
        schema=_schema(signature),
    )
    operator.__doc__ = signature.kernel.__doc__
    operator.register_kernel("cuda", implementation.run)  # Apart, so that either can be replaced.
    operator.register_fake(implementation.fake)
    register_vmap(operator, implementation)
    register_autocast(operator, signature)
    _autograd.register_checks(operator, signature, implementation.run)
    if backward is not None:
        gradient = define(name.replace("::", "::_backward_of_"), backward.signature, None)
        _autograd.register_backward(
            operator, signature, backward, lambda *arguments: as_tuple(gradient(*arguments))
        )
    return operator


def _schema(signature: Signature) -> str:
    inputs = []
    for k, (parameter, default) in enumerate(
        zip(signature.inputs, signature.defaults, strict=True)
    ):
        kind = _type(signature, parameter) + f"(a{k}!)" * (k in signature.mutated)
        if has_no_spelling(default) or None in signature.constants(parameter):
            kind += "?"
        convert: Any = {"bool": bool, "float": float, "str": json.dumps}.get(kind.strip("?"), repr)
        text = None if default is None or has_no_spelling(default) else convert(default)
        inputs.append(f"{kind} {parameter.name}" + f"={text}" * (parameter.default is not None))
    outputs = ", ".join(["Tensor"] * len(signature.outputs))
    return f"({', '.join(inputs)}) -> {outputs if len(signature.outputs) == 1 else f'({outputs})'}"


def _type(signature: Signature, parameter: Parameter) -> str:
    if parameter.kind != "value":
        return "Tensor"
    if isinstance(scalar := parameter.type, Scalar):
        return "bool" if scalar is Scalar.BOOL else "SymInt" if scalar.is_integer else "float"
    if parameter.dtype.kind == "c":
        return "Scalar"
    kinds = {type(value).__name__ for value in signature.constants(parameter) if value is not None}
    if len(kinds) != 1:
        raise ArgumentError(
            f"{signature.name} cannot be an operator: PyTorch has no type for {parameter.name!r}. "
            "It takes arrays, numbers, and a Literal whose values have one type"
        )
    return kinds.pop()
