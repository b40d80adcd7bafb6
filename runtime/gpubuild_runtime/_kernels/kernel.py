"""A kernel that can be launched, whatever its language and wherever its code comes from."""

from __future__ import annotations

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np

from .._device.array import DeviceArray
from .._device.device import Device
from .._device.discovery import device as find_device
from .._device.discovery import may_simulate, named_device, preferred_devices, warn_of_fallback
from .._errors import ArgumentError, ArtifactError, LaunchError
from .._format.manifest import Overload, Parameter
from .._format.shapes import Shapes
from .._launch.fast_path import reloading, shortcut
from .._launch.general import Call, LoadedVariant
from .._launch.shape import Shape, count, dim3
from .._loading.bundle import Bundle, DamagedArtifact

if TYPE_CHECKING:
    from .._loading.watch import Watch

_NO_GRID = object()
_REMEMBERED_SHAPES = 256
_lock = threading.RLock()


def _reset_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_lock)


def auto_reload(enabled: bool = True) -> None:
    """Make kernels pick up, at their next launch, what `gpubuild watch` or `build` has rebuilt.

    Launches cost a few tens of microseconds more while it is on. `GPUBUILD_RELOAD=1` turns it on
    from the start.
    """
    reloading[:] = [True] if enabled else []


class Kernel(ABC):
    """A compiled kernel.

    Launch it as `kernel[grid, block](...)` or `kernel.over(n)(...)`; one with `forall` loops, or
    that never asks for its position, is simply called.
    """

    def __init__(self) -> None:
        self._launchers: dict[Any, Callable[..., None]] = {}
        self._bundles: dict[str, Bundle] = {}
        self._loaded: dict[tuple[Device, int], LoadedVariant] = {}
        self._states: dict[object, DeviceArray] = {}
        self._default: Device | None = None
        self._takes_newest = False
        """Set once it has been reloaded, when the process's own sources no longer count."""
        self._watch: Watch | None = None
        """Tells whether the Python values that its code was compiled from are still in place."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Its full name."""

    @abstractmethod
    def _resolve(self, backend: str) -> Bundle:
        """Its code for a backend, found or compiled."""

    @abstractmethod
    def _backends(self) -> Collection[str]:
        """The backends among which its default device is chosen."""

    def _simulation(
        self, shape: Shape | None, given: Sequence[Any], named: Mapping[str, Any]
    ) -> Callable[[], Any] | None:
        """What runs a launch in CPython, if that is its device."""
        return None

    def _was_rebuilt(self) -> bool:
        """Whether `_resolve` would now give a newer build."""
        return False

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Its parameters by name, in order; of a generic kernel, those of the first overload."""
        return self.variants[0]

    @property
    def variants(self) -> Sequence[Mapping[str, Parameter]]:
        """The parameters of each overload that it is built for."""
        overloads = [each for each in self._any_bundle().entry.overloads if not each.is_strided]
        return [MappingProxyType({p.name: p for p in overload.declared}) for overload in overloads]

    def _signatures(self) -> Sequence[Overload]:
        """Its overloads, perhaps without their code or anything that only compiling finds."""
        return self._any_bundle().entry.overloads

    @functools.cached_property
    def shapes(self) -> Shapes | None:
        """What its `shapes` option says of its arrays, if it has one."""
        found = filter(None, (overload.shapes for overload in self._signatures()))
        return max(found, key=lambda shapes: len(shapes.groups), default=None)

    def output_dtypes(self, dtypes: Mapping[str, np.dtype[Any]]) -> tuple[np.dtype[Any], ...]:
        """The dtypes of its outputs, given those of some of its arrays by name."""
        found = set()
        for overload in self._signatures():
            own = {p.name: p.dtype for p in overload.declared if p.kind != "value"}
            if all(name in own and own[name] == dtype for name, dtype in dtypes.items()):
                found.add(tuple(p.dtype for p in overload.declared if p.passing.output))
        if len(found) != 1:
            given = ", ".join(f"{name}: {dtype}" for name, dtype in dtypes.items())
            problem = "outputs of several dtypes" if found else "no overload"
            raise ArgumentError(f"{self.name} has {problem} for ({given})")
        return found.pop()

    def variable(self, name: str, device: Device | str | None = None) -> DeviceArray:
        """A `__device__` or `__constant__` variable that the kernel uses, to set or to read.

        It is the array on this device, by default the one that the kernel would run on.
        """
        chosen = self._default_device() if device is None else find_device(device)
        overloads = self._bundle_for(chosen).entry.overloads
        kept = {p.name.lstrip(":"): p for v in overloads for p in v.parameters if p.state}
        matches = [name] if name in kept else [full for full in kept if full.endswith(f".{name}")]
        if len(matches) != 1:
            known = ", ".join(kept) or "none"
            raise ArgumentError(f"{name!r} is not one of the variables of {self.name}: {known}")
        return self._state(kept[matches[0]], chosen)

    def _state(self, parameter: Parameter, device: Device) -> DeviceArray:
        assert parameter.state is not None
        key = device, parameter.dtype, parameter.state
        with _lock:
            if key not in self._states:
                _, shape, contents = parameter.state
                array = device.zeros(shape, parameter.dtype)
                if contents:
                    first = np.frombuffer(contents, np.uint8)
                    device._processor.upload(array._operand.address, first, 0)
                self._states[key] = array
            return self._states[key]

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def __getitem__(self, shape: Any) -> Callable[..., Any]:
        """`[grid, block]` or `[grid, block, stream, shared_bytes]`: the function that launches."""
        try:
            return self._launchers[shape]
        except KeyError:
            return _Launcher(self, Shape.parse(self.name, shape), shape)
        except TypeError:  # It holds a list.
            return _Launcher(self, Shape.parse(self.name, shape), None)

    def over(
        self,
        nx: int,
        ny: int = 1,
        nz: int = 1,
        *,
        stream: Any = None,
        shared_bytes: int | None = None,
    ) -> Callable[..., Any]:
        """The function that launches at least this many threads along each axis."""
        key: Any = (Kernel.over, nx, ny, nz, stream, shared_bytes)
        try:
            return self._launchers[key]
        except KeyError:
            pass
        except TypeError:
            key = None
        threads = dim3(self.name, "`over`", (nx, ny, nz))
        size = 0 if shared_bytes is None else count(self.name, "shared_bytes", shared_bytes)
        return _Launcher(self, Shape(threads, None, stream, size, shared_bytes is not None), key)

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        """Run a kernel that needs no grid, and give its result."""
        launcher: Any = self._launchers.get(_NO_GRID) or _Launcher(self, None, _NO_GRID)
        return launcher(*given, **named)

    def _any_bundle(self) -> Bundle:
        for bundle in self._bundles.values():
            return bundle
        return self._bundle_for(self._default_device())

    def _overloads(self, given: Sequence[Any]) -> Sequence[Overload]:
        """Its overloads as they are now, whose parameters all backends share."""
        if reloading and self._was_rebuilt():
            self._forget()
            self._takes_newest = True
        elif (watch := self._watch) and not watch.holds() and not watch.renew():
            self._forget()
        if not self._bundles:
            # So that the default device is not started, and compiled for, without need.
            for array in (value for value in given if isinstance(value, DeviceArray)):
                self._bundle_for(array.device)
        return self._any_bundle().entry.overloads

    def _forget(self) -> None:
        """Drop its code, so that the next use finds or compiles it again."""
        with _lock:
            self._launchers, self._bundles, self._loaded, self._watch = {}, {}, {}, None
            vars(self).pop("shapes", None)

    def _bundle_for(self, device: Device) -> Bundle:
        if (bundle := self._bundles.get(device._backend)) is None:
            with _lock:
                bundle = self._bundles.get(device._backend) or self._resolve(device._backend)
                self._bundles[device._backend] = bundle
        return bundle

    def _load(self, bundle: Bundle, number: int, device: Device) -> LoadedVariant:
        if (loaded := self._loaded.get((device, number))) is None:
            with _lock:
                loaded = self._loaded.get((device, number)) or LoadedVariant(bundle, number, device)
                self._loaded[device, number] = loaded
        return loaded

    def _default_device(self) -> Device:
        """Where it runs when no argument says."""
        if (device := named_device() or self._default) is not None:
            return device
        backends = self._backends()
        failed: tuple[Device, ArtifactError] | None = None
        for device in preferred_devices(backends):
            if failed is not None:
                warn_of_fallback(failed[0].name, failed[1])
            bundle = self._bundle_for(device)
            try:
                self._load(bundle, 0, device)
            except DamagedArtifact:
                raise
            except ArtifactError as error:
                failed = device, error
                continue
            self._default = device
            return device
        if failed is not None:
            raise failed[1]
        raise LaunchError(
            f"no device here can run {self.name}, which is built for: {', '.join(sorted(backends))}"
        )


class _Launcher:
    """A kernel with a shape. After its second launch it is replaced by a shortcut."""

    __slots__ = ("_call", "_kernel", "_key", "_launches", "_shape")

    def __init__(self, kernel: Kernel, shape: Shape | None, key: Any) -> None:
        self._kernel, self._shape, self._key = kernel, shape, key
        self._call: Callable[..., None] | None = None
        self._launches = 0
        if key is not None:
            if len(kernel._launchers) >= _REMEMBERED_SHAPES:
                kernel._launchers.clear()
            kernel._launchers[key] = self

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        return (self._call or self._general)(*given, **named)

    def _general(self, /, *given: Any, **named: Any) -> Any:
        if may_simulate() and (simulation := self._kernel._simulation(self._shape, given, named)):
            return simulation()
        call = Call(self._kernel, self._shape, given, named)
        result = call.run()
        self._launches += 1
        # At the 2nd, 4th, 8th...: arguments of changing kinds then waste little on shortcuts.
        if self._launches > 1 and self._launches.bit_count() == 1 and not reloading:
            general = self._call or self._general
            self._call = shortcut(call, general, self._kernel._watch) or self._call
            if self._call is not None and self._key in self._kernel._launchers:
                self._kernel._launchers[self._key] = self._call
        return result
