"""A Python kernel's overloads as a manifest would list them, from its annotations alone."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._errors import CompileError
from .._format.manifest import Overload, Parameter
from .._format.passing import NOTHING
from .._language.layouts import datatype_of
from .._language.signatures import (
    Formal,
    Signature,
    SignatureError,
    Unannotated,
    as_passed,
    signatures,
)
from .._loading.source import annotations_of

if TYPE_CHECKING:
    from .._kernels.python_kernel import PythonKernel


def overloads_of(kernel: PythonKernel) -> list[tuple[Overload, Signature]]:
    try:
        found = signatures(kernel.definition, annotations_of(kernel.definition), kernel.notation)
    except SignatureError as error:
        raise CompileError(f"{kernel.name}: {error.message}. {error.remedy}".strip()) from None
    parameters = (tuple(_parameter(kernel, leaf) for leaf in each.leaves()) for each in found)
    return [(Overload(own, kernel.index, ()), s) for own, s in zip(parameters, found, strict=True)]


def _parameter(kernel: PythonKernel, formal: Formal) -> Parameter:
    name, kind, default, passing = formal.name, formal.kind, formal.default, formal.passing
    if formal.is_constant:
        return Parameter(name, NOTHING, "value", default=default, passing=passing)
    try:
        datatype = kernel.index if kind is int else datatype_of(kind)
    except TypeError as error:
        problem = kind if isinstance(kind, Exception) else error
        reason = "it has no annotation" if kind is Unannotated else problem
        raise CompileError(f"{kernel.name}: the parameter `{name}`: {reason}") from None
    if formal.rank:
        return Parameter(name, datatype, "array", formal.rank, default=default, passing=passing)
    return Parameter(name, as_passed(datatype), "value", default=default, passing=passing)
