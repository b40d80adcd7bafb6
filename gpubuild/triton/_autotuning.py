"""`@triton.autotune` over shipped code: a choice is looked up, or timed once and remembered."""

from __future__ import annotations

import functools
import hashlib
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from gpubuild._host.cache.store import Cache, Entry
from gpubuild_runtime import ArgumentError, ArtifactError, Device, DeviceArray, Event, LaunchError
from gpubuild_runtime._device.array import copy_elements, packed
from gpubuild_runtime._device.streams import recorder
from gpubuild_runtime._drivers.cuda._processor import CudaProcessor
from gpubuild_runtime._drivers.cuda._targets import best_targets
from gpubuild_runtime._format.autotuned import Timed, code_digest, files_of
from gpubuild_runtime._format.manifest import KernelEntry
from gpubuild_runtime._launch import general
from gpubuild_runtime._launch.general import Call
from gpubuild_runtime._loading.bundle import DamagedArtifact

from ._overloads import BACKEND, TIMER, NotShipped, Run
from ._types import listed, pointer_type, spelled

_FLUSHED_BYTES = 256 << 20
"""Filled before each timed launch. That empties the L2 cache, and hides the time of queueing."""
_SECONDS_PER_CONFIGURATION = 0.02
_REPEATS = range(3, 25)
_UNUSABLE = (NotShipped, ArtifactError, LaunchError)
"""How a configuration fails that was not built for these arguments, or is too large for the GPU."""


class Autotuner:
    """Adds the best configuration to a launch's keywords. `settings` is what the decorator made."""

    def __init__(self, settings: Any, names: Sequence[str], entry: KernelEntry, inner: Run) -> None:
        self._settings, self._names, self._entry, self._inner = settings, names, entry, inner
        arrays = {p.name for v in entry.overloads for p in v.parameters if p.kind == "pointer"}
        self._arrays = [name for name in names if name in arrays]
        self._keys = [name for name in settings.keys if name in names]
        self._chosen: dict[Any, tuple[Any, dict[str, Any]]] = {}

    def run(self, grid: Any, /, *given: Any, **named: Any) -> Any:
        arguments = dict(zip(self._names, given, strict=False), **named)
        get = arguments.get
        key = (*map(get, self._keys), *[getattr(get(name), "dtype", None) for name in self._arrays])
        if (chosen := self._chosen.get(key)) is None:
            if (config := self._choose(grid, given, named, arguments)) is None:
                return None
            chosen = self._chosen[key] = config, config.all_kwargs()
        config, keywords = chosen
        self._settings.best_config = config
        if config.pre_hook is not None:
            config.pre_hook(arguments | keywords)
        if not keywords.keys().isdisjoint(arguments):
            raise self._set_twice(keywords, arguments)
        return self._inner(grid, *given, **named, **keywords)

    def _set_twice(self, keywords: Mapping[str, Any], arguments: Mapping[str, Any]) -> Exception:
        names = ", ".join(name for name in keywords if name in arguments)
        return ArgumentError(f"{self._entry.name}: autotune sets {names}, so a launch cannot")

    def _choose(
        self, grid: Any, given: Sequence[Any], named: Mapping[str, Any], arguments: dict[str, Any]
    ) -> Any:
        """The configuration for a new key, or None if the grid is empty and so tells nothing."""
        settings = self._settings
        if len(settings.configs) == 1:
            return settings.configs[0]

        def attempt(config: Any, timer: Callable[[Any, Callable[[], Call]], None]) -> None:
            if not (keywords := config.all_kwargs()).keys().isdisjoint(arguments):
                raise self._set_twice(keywords, arguments)
            self._inner(
                grid, *given, **named, **keywords, **{TIMER: functools.partial(timer, config)}
            )

        usable: dict[str, tuple[Any, Call]] = {}
        failures = []
        for config in self._pruned(dict(zip(self._names, given, strict=False)), named):
            try:
                attempt(config, lambda c, make: usable.update({_text(c): (c, make())}))
            except _UNUSABLE as error:
                if isinstance(error, DamagedArtifact):
                    raise
                failures.append(error)
        if not usable:
            if failures:
                raise failures[0]
            return None
        _, call = next(iter(usable.values()))
        memory = _Memory(self._entry, call.device, self._key_text(arguments))
        if (text := memory.recall(usable.keys())) is None:
            configs = {text: config for text, (config, _) in usable.items()}
            if len(configs) > 1 and (recorder() is not None or call.is_captured):
                raise LaunchError(
                    f"{self._entry.name} cannot be autotuned inside a command list or a graph: "
                    "launch it once before, with the same key"
                )
            text = self._fastest(configs, attempt, arguments, call.device)
            memory.keep(text)
        config = usable[text][0]
        if settings.user_defined_pre_hook:
            settings.pre_hook(arguments | config.all_kwargs(), reset_only=True)
        else:
            self._zero(arguments)
        return config

    def _pruned(self, positional: dict[str, Any], named: Mapping[str, Any]) -> Sequence[Any]:
        settings, configs = self._settings, self._settings.configs
        if settings.early_config_prune:
            configs = settings.early_config_prune(configs, positional, **named)
            if not configs:
                raise ArgumentError(f"{self._entry.name}: early_config_prune left no configuration")
        if settings.perf_model:
            most = settings.configs_top_k
            most = int(len(settings.configs) * most) if isinstance(most, float) else most
            estimate = settings.perf_model
            configs = sorted(
                configs, key=lambda c: estimate(**positional, **named, **c.all_kwargs())
            )
            configs = configs[: max(most, 1)]
        return list(configs)

    def _key_text(self, arguments: Mapping[str, Any]) -> str:
        parts = {
            name: spelled(arguments.get(name)) for name in self._keys if name not in self._arrays
        }
        for name in self._arrays:
            dtype = getattr(arguments.get(name), "dtype", None)
            parts[name] = None if dtype is None else pointer_type(dtype)
        return listed(parts)

    def _zero(self, arguments: Mapping[str, Any]) -> None:
        for array in (arguments.get(name) for name in self._settings.reset_to_zero):
            if array is not None:
                array.zero_() if hasattr(array, "zero_") else array.fill(0)

    def _fastest(
        self,
        configs: Mapping[str, Any],
        attempt: Callable[..., None],
        arguments: dict[str, Any],
        device: Device,
    ) -> str:
        if len(configs) == 1:
            return next(iter(configs))
        settings, flushed = self._settings, device.empty(_FLUSHED_BYTES // 4, "u4")
        seconds: dict[str, float] = {}
        failures = []
        for config in configs.values():
            whole, failure = arguments | config.all_kwargs(), None
            if config.pre_hook is not None:
                config.pre_hook(whole)
            if settings.user_defined_pre_hook:
                settings.pre_hook(whole)
            else:
                self._zero(arguments)
            try:
                attempt(config, lambda c, make: seconds.update({_text(c): _seconds(make, flushed)}))
            except _UNUSABLE as error:
                if isinstance(error, DamagedArtifact):
                    raise
                failures.append(failure := error)
            if settings.user_defined_post_hook:
                settings.post_hook(whole, exception=failure)
        if not seconds:
            raise failures[0]
        return min(seconds, key=seconds.__getitem__)


def _text(config: Any) -> str:
    return listed({name: spelled(value) for name, value in config.all_kwargs().items()})


def _seconds(make: Callable[[], Call], flushed: DeviceArray) -> float:
    """A launch's median time. Whatever it writes is put back, so timing changes no result."""
    first = make()
    pairs = zip(first.overload.parameters, first.operands, strict=True)
    written = [operand for parameter, operand in pairs if operand and parameter.written]
    saved = [(operand, packed(operand, first.stream)._operand) for operand in written]
    marks: list[tuple[Event, Event]] = []

    def run_once() -> None:
        call = make()
        launch = call.launch

        def timed(stream: int, *values: Any) -> None:
            flushed.fill(0, call.stream)
            start = call.device.event(call.stream)
            launch(stream, *values)
            marks.append((start, call.device.event(call.stream)))

        call.launch = timed
        call.run()
        for operand, copy in saved:
            copy_elements(operand, copy, call.stream)

    run_once()  # This one loads the code.
    run_once()
    estimate = max(marks[-1][1].seconds_since(marks[-1][0]), 1e-6)
    for _ in range(min(max(int(_SECONDS_PER_CONFIGURATION / estimate), _REPEATS[0]), _REPEATS[-1])):
        run_once()
    return statistics.median(end.seconds_since(start) for start, end in marks[1:])


class _Memory:
    """Where one key's choice is kept: in the wheel by `gpubuild tune`, or in the user's cache."""

    def __init__(self, entry: KernelEntry, device: Device, key: str) -> None:
        self._entry, self._device, self._key = entry, device, key
        self._files = list(files_of(entry, BACKEND))
        pairs = {(file.format, file.target) for file in self._files}
        assert isinstance(device._processor, CudaProcessor)
        _, self._target = best_targets(pairs, device._processor._capability)[0]
        self._code = code_digest(entry, BACKEND, self._target)
        about = entry.name, self._code, device.description, key
        self._cache_key = hashlib.sha256(repr(("autotuned", *about)).encode()).hexdigest()

    def recall(self, usable: Any) -> str | None:
        """The configuration that is known to be best, if it is among those that can be used."""
        if general.observed_into:
            return None
        for file in (file for file in self._files if file.target == self._target):
            if (text := file.details.get("tuned", {}).get("choice", {}).get(self._key)) in usable:
                return str(text)
        cached = Cache.default().get(self._cache_key)
        return cached.record if cached and cached.record in usable else None

    def keep(self, text: str) -> None:
        Cache.default().put(self._cache_key, Entry(text))
        if general.observed_into:
            about = self._entry.name, BACKEND, self._target, self._code, self._device.description
            Timed(*about, self._key, text).save(Path(general.observed_into))
