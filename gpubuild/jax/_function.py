"""An operator as JAX traces it: a custom call, with rules for batching and for gradients."""

from __future__ import annotations

import atexit
import contextlib
import enum
import functools
import json
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from gpubuild_runtime import ArgumentError
from gpubuild_runtime._launch.arguments import in_order

from .._operators.backward import Backward
from .._operators.signature import Signature
from . import _handler
from ._shards import vary_alike, varying_axes

_OLDEST = 0, 7


def backend() -> str:
    """The backend of JAX's default device."""
    return "nvvm" if jax.default_backend() == "gpu" else "cpu"


@functools.cache
def _register_targets() -> None:
    if jax.__version_info__ < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ImportError(f"gpubuild.jax needs JAX {oldest}, and has {jax.__version__}")
    for platform, handler in _handler.HANDLERS.items():
        jax.ffi.register_ffi_target(_handler.TARGET, jax.ffi.pycapsule(handler), platform=platform)
    atexit.register(_finish)


def _finish() -> None:
    """Wait for each device's queue. A call that came after Python had ended would hang the exit."""
    for platform in {"cpu", jax.default_backend()}:
        with contextlib.suppress(RuntimeError):  # The platform is switched off, or has failed.
            for device in jax.local_devices(backend=platform):
                (-jax.device_put(np.float32(0), device)).block_until_ready()


class Function:
    """Its arguments travel as two lists of one length, each with None where the other has one.

    The `constants` are the Python numbers, as JSON, which is hashable and tells 0.0 from -0.0.
    The `operands` are the arrays, and the scalars that JAX holds or traces.
    """

    def __init__(self, signature: Signature, backward: Backward | None = None) -> None:
        _register_targets()
        self._signature, self._backward = signature, backward
        self._key = _handler.register(signature)
        self._gradient = backward and Function(backward.signature)

        def call(constants: str, operands: list[Any]) -> tuple[Any, ...]:
            return tuple(self._batchable(constants)(*operands))

        def whole(constants: str, operands: list[Any]) -> Any:
            return self._differentiable(constants, vary_alike(operands))

        whole.__name__ = signature.name.rpartition(".")[2]
        self._differentiable = jax.custom_vjp(call, nondiff_argnums=(0,))
        self._differentiable.defvjp(self._save, self._gradients, symbolic_zeros=True)
        self._compiled = jax.jit(whole, static_argnums=0)

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        signature = self._signature
        results = self._apply(*in_order(signature.name, signature.inputs, given, named))
        return results[0] if len(results) == 1 else results

    def _apply(self, *arguments: Any) -> tuple[Any, ...]:
        signature, constants, operands = self._signature, list[Any](), list[Any]()
        for k, (parameter, value) in enumerate(zip(signature.inputs, arguments, strict=True)):
            about = f"{signature.name}: argument {parameter.name!r}"
            if k in signature.arrays:
                is_operand = value is not None or None not in signature.constants(parameter)
                if is_operand and not isinstance(value, jax.Array | np.ndarray | np.generic):
                    raise ArgumentError(f"{about}: expected an array, got {type(value).__name__}")
            else:
                is_static = k in signature.extents or parameter.passing.constant
                is_operand = isinstance(value, jax.Array) and not is_static
                if isinstance(value, jax.core.Tracer) and not is_operand:
                    raise ArgumentError(
                        f"{about} is traced, and must be static: use static_argnums"
                    )
                if is_operand and value.ndim:
                    raise ArgumentError(f"{about}: expected a number, got the shape {value.shape}")
            operands.append(value if is_operand else None)
            constants.append(None if is_operand else value)
        results: tuple[Any, ...] = self._compiled(json.dumps(constants, default=_plain), operands)
        return results

    def _batchable(self, constants: str) -> Any:
        signature = self._signature
        call = jax.custom_batching.custom_vmap(lambda *operands: self._call(constants, operands))

        def rule(size: int, batched: Sequence[bool | None], *operands: Any) -> tuple[Any, Any]:
            flags = [*map(bool, batched)]
            mutated = [signature.inputs[k] for k in signature.mutated]
            if signature.folds(flags) and all(map(signature.has_batch_axes, mutated)):
                whole = (
                    jnp.broadcast_to(a, (size, *a.shape))
                    if a is not None and not is_batched and signature.has_batch_axes(p)
                    else a
                    for a, is_batched, p in zip(operands, flags, signature.inputs, strict=True)
                )
                results = call(*whole)
            else:
                mapped = {k: operand for k, operand in enumerate(operands) if flags[k]}
                results = jax.lax.map(
                    lambda item: call(*(item.get(k, a) for k, a in enumerate(operands))), mapped
                )
            return results, (True,) * len(results)

        call.def_vmap(rule)
        return call

    def _call(self, constants: str, operands: Sequence[Any]) -> tuple[Any, ...]:
        signature, arguments = self._signature, _merged(constants, operands)
        results = [jax.ShapeDtypeStruct(*each) for each in signature.results(arguments, np.dtype)]
        for parameter, result in zip(signature.outputs, results, strict=True):
            if jax.dtypes.canonicalize_dtype(result.dtype) != result.dtype:
                raise ArgumentError(
                    f"{signature.name}: {parameter.name!r} is an array of {result.dtype}, which "
                    "JAX has only with jax_enable_x64"
                )
        given = [k for k, operand in enumerate(operands) if operand is not None]
        aliases = {}
        for k in (k for k in signature.mutated if k in given):
            aliases[given.index(k)] = len(results)
            results.append(jax.ShapeDtypeStruct(operands[k].shape, operands[k].dtype))
        dtypes = [each.dtype.name for each in (*(operands[k] for k in given), *results)]
        site = [self._key, json.loads(constants), given, dtypes, signature.grid_for(arguments)]
        if given and varying_axes(first := operands[given[0]]):
            results = [jnp.zeros_like(first, each.dtype, each.shape) for each in results]
        call = jax.ffi.ffi_call(_handler.TARGET, results, input_output_aliases=aliases)
        return tuple(call(*(operands[k] for k in given), site=json.dumps(site, default=_plain)))

    def _save(self, constants: str, primals: list[Any]) -> tuple[Any, Any]:
        signature = self._signature
        if self._backward is None:
            raise ArgumentError(f"{signature.name} has no backward, so it cannot be differentiated")
        for parameter, primal in zip(signature.inputs, primals, strict=True):
            if parameter.kind == "value" and primal is not None and primal.perturbed:
                raise ArgumentError(
                    f"{signature.name} gives no gradient for the scalar {parameter.name!r}: make "
                    "it an array of shape (), or pass it through jax.lax.stop_gradient"
                )
        operands = [primal and primal.value for primal in primals]
        results = self._differentiable(constants, operands)
        return results, (operands, [results[k] for k in self._backward.saved])

    def _gradients(self, constants: str, kept: Any, cotangents: Sequence[Any]) -> tuple[Any]:
        assert self._backward and self._gradient
        operands, saved = kept
        of_outputs = {k: _conjugate(cotangents[k]) for k in self._backward.float_outputs}
        arguments = _merged(constants, operands)
        found = self._backward.gradients(self._gradient._apply, arguments, of_outputs, saved)
        pairs = zip(found, operands, strict=True)
        return ([None if each is None else _conjugate(each).astype(a.dtype) for each, a in pairs],)


def _conjugate(gradient: Any) -> Any:
    """A backward kernel has PyTorch's complex gradients, which are the conjugates of JAX's."""
    if isinstance(gradient, SymbolicZero):
        return jnp.zeros(gradient.shape, gradient.dtype)
    return gradient.conj() if gradient.dtype.kind == "c" else gradient


def _merged(constants: str, operands: Sequence[Any]) -> list[Any]:
    pairs = zip(json.loads(constants), operands, strict=True)
    return [_handler.decoded(value) if operand is None else operand for value, operand in pairs]


def _plain(value: Any) -> Any:
    """For `json.dumps`."""
    if isinstance(value, complex):
        return {"complex": [value.real, value.imag]}
    if isinstance(value, enum.Enum):
        return value.value
    if getattr(value, "shape", None) != ():
        raise ArgumentError(f"an operator's argument is an array or a number, unlike {value!r:.80}")
    return value.item()
