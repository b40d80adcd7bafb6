"""Enough of Triton to define kernels, and to run the host code around them, where it is missing.

The decorators keep their arguments under the names that Triton's own objects use, so the launcher
reads both alike. A kernel's body never runs here, so the language is only names.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from gpubuild_runtime import ArtifactError

from ._types import NUMBERS


class _Missing:
    """Any other name. It serves in annotations and in aliases, and fails when it is used."""

    def __init__(self, name: str, **members: object) -> None:
        self._name = name
        vars(self).update(members)

    def __getattr__(self, name: str) -> _Missing:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Missing(f"{self._name}.{name}")

    def __call__(self, *_: object, **__: object) -> NoReturn:
        raise ArtifactError(f"{self._name} needs Triton itself, which is not installed")

    def __or__(self, other: object) -> _Missing:
        return self

    __ror__ = __or__

    def __repr__(self) -> str:
        return f"<{self._name}, without Triton>"


class dtype:
    """A number type, such as `tl.float16`."""

    def __init__(self, name: str, bits: int = 0) -> None:
        self.name, self.primitive_bitwidth, self.itemsize = name, bits, bits // 8

    def __str__(self) -> str:
        return self.name


class constexpr:
    """The annotation, and a module's constant, which host code may compute with."""

    def __init__(self, value: Any) -> None:
        self.value: Any = _plain(value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __index__(self) -> int:
        return int(self.value)


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, constexpr) else value


def _add_operators() -> None:
    def forward(apply: Callable[..., Any]) -> Callable[..., constexpr]:
        return lambda *operands: constexpr(apply(*map(_plain, operands)))

    def reflected(apply: Callable[..., Any]) -> Callable[..., constexpr]:
        return lambda self, other: constexpr(apply(_plain(other), self.value))

    binary = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
    for name in f"{binary} neg pos invert eq ne lt le gt ge".split():
        setattr(constexpr, f"__{name}__", forward(getattr(operator, f"__{name}__")))
    for name in binary.split():
        setattr(constexpr, f"__r{name}__", reflected(getattr(operator, f"__{name}__")))


_add_operators()


class _Decorated:
    """A function under `jit`, `heuristics` or `autotune`."""

    def __init__(self, fn: Any, **attributes: object) -> None:
        self.fn, self.__name__ = fn, fn.__name__
        vars(self).update(attributes)

    def __getitem__(self, grid: object) -> NoReturn:
        raise ArtifactError(
            f"{self.__name__} cannot be launched without Triton: put @gpubuild.triton.ship above "
            "its other decorators"
        )


class _ConstexprFunction(_Decorated):
    def __call__(self, *given: Any, **named: Any) -> Any:
        return self.fn(*map(_plain, given), **{k: _plain(v) for k, v in named.items()})


def jit(fn: Any = None, **_options: object) -> Any:
    return jit if fn is None else _Decorated(fn)


def heuristics(values: Mapping[str, Callable[..., Any]]) -> Callable[[Any], _Decorated]:
    return functools.partial(_Decorated, values=values)


class Config:
    """One set of constants and compiler options for `autotune` to try."""

    def __init__(
        self,
        kwargs: dict[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[..., None] | None = None,
    ) -> None:
        self.kwargs, self.pre_hook = kwargs, pre_hook
        self.num_warps, self.num_stages = num_warps, num_stages
        self.num_ctas, self.maxnreg = num_ctas, maxnreg

    def all_kwargs(self) -> dict[str, Any]:
        names = "num_warps", "num_ctas", "num_stages", "maxnreg"
        return self.kwargs | {n: value for n in names if (value := getattr(self, n)) is not None}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., None] | None = None,
    post_hook: Callable[..., None] | None = None,
    **_timing: object,
) -> Callable[[Any], _Decorated]:
    pruning = prune_configs_by or {}
    return functools.partial(
        _Decorated,
        configs=configs or [Config({})],
        keys=key,
        early_config_prune=pruning.get("early_config_prune"),
        perf_model=pruning.get("perf_model"),
        configs_top_k=pruning.get("top_k", 1.0),
        reset_to_zero=reset_to_zero or (),
        pre_hook=pre_hook,
        post_hook=post_hook,
        user_defined_pre_hook=pre_hook is not None,
        user_defined_post_hook=post_hook is not None,
    )


def cdiv(x: int, y: int) -> int:
    return int(_plain((x + y - 1) // y))


def next_power_of_2(n: int) -> int:
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


def _number_types() -> dict[str, dtype]:
    found = {}
    for name, number in NUMBERS.items():
        own = number.attribute if name[0] in "iu" else name
        found[number.attribute] = dtype(own, 1 if name == "i1" else number.scalar.bits)
    return found


language = _Missing("triton.language", constexpr=constexpr, dtype=dtype, **_number_types())
triton = _Missing(
    "triton",
    language=language,
    jit=jit,
    heuristics=heuristics,
    autotune=autotune,
    Config=Config,
    constexpr_function=_ConstexprFunction,
    cdiv=cdiv,
    next_power_of_2=next_power_of_2,
    set_allocator=lambda allocator: None,  # The driver provides a kernel's scratch memory.
)
