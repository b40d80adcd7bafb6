"""What frontends, passes and backends implement, and the data that crosses to and from them.

The host imports every plugin for every build, so a plugin's module should import its heavy
dependencies only in the methods that need them. Translating and compiling happen in worker
processes: keep no state between calls that the result depends on.
"""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

from gpubuild.ir import I64, Capability, Kernel, Location, Scalar
from gpubuild_runtime._format.manifest import Parameter
from gpubuild_runtime.driver import Dim3, Limits

from ._diagnostics import Diagnostic, SourceError
from ._target import CPU, GPU, Target

Choice: TypeAlias = Mapping[str, bool | int | str]
"""One way to compile a kernel, in a backend's own terms. `gpubuild tune` keeps it in a file."""


@dataclass(frozen=True)
class Option:
    """A key of the plugin's own table, `[tool.gpubuild.<name>]`. Its type is its default's."""

    name: str
    default: bool | int | str | tuple[str, ...]
    help: str
    choices: tuple[str, ...] = ()
    """If given, the strings that it, or each item of it, may be."""


@dataclass(frozen=True)
class Context:
    """What one plugin is told about the build."""

    root: Path
    """The project's folder."""
    options: Mapping[str, Any]
    """A checked value for each of the plugin's `options`; lists come as tuples."""
    cache: Path
    """A private folder, perhaps not yet made, that this plugin may keep files in between builds."""
    import_roots: tuple[Path, ...] = ()
    """The folders that hold the project's top-level packages and modules."""
    checked: bool = False
    """Whether frontends emit a `Check` wherever their language fails at run time."""
    draft: bool = False
    """The code is wanted quickly and only for this machine: in `watch`, or at a first launch."""
    debug: bool = False
    """Set by `checked = true`: the sources are compiled for debugging, as with C's `assert`."""
    forces_checks: bool = False
    """Set by `GPUBUILD_CHECKED=1`: even a kernel that opts out of the checks gets them."""
    other_options: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The options of the plugins in its `reads_options_of`, but for backends that are not built."""
    at_launch: bool = False
    """The draft is for a first launch, and must run as fast on this machine as a full build."""

    @property
    def may_be_slow(self) -> bool:
        """Whether the code need only be right, as a draft of `watch` is."""
        return self.draft and not self.at_launch

    def relative(self, path: Path | str) -> str:
        """The path to put in a `Location`: from the root if it is in the project."""
        whole = Path(os.path.abspath(self.root / path))
        return (
            whole.relative_to(self.root) if whole.is_relative_to(self.root) else whole
        ).as_posix()


@dataclass(frozen=True)
class Unit:
    """Source files that are translated together, and again whenever one of their inputs changes."""

    files: tuple[Path, ...]


@dataclass(frozen=True)
class Translation:
    """What a frontend made of a unit. It reports all the errors that it can find, not the first."""

    kernels: tuple[Kernel, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    inputs: tuple[Path, ...] = ()
    """Every other file that it read, or looked for and did not find, even if it then failed.

    The host watches them, keys its cache on them, and puts those of the project in the sdist.
    """
    generated: Mapping[str, str] = field(default_factory=dict)
    """Text files to publish beside the manifest, by file name, such as a typed module."""
    precompiled: tuple[Precompiled, ...] = ()
    """Kernels that come as finished code, in place of IR."""


@dataclass(frozen=True)
class Artifact:
    """One file of compiled code. Equal bytes with one format are published once."""

    format: str
    """Also the file's extension: "ptx", "cubin", "so"."""
    target: str
    """What it runs on, in the driver's terms: "sm_90"."""
    data: bytes
    symbol: str
    """The entry point."""
    platform: str | None = None
    """The wheel platform tag of native code, such as "manylinux_2_5_x86_64"."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON for the driver. `gpubuild inspect` shows "registers", "shared_bytes" and "spills"."""


@dataclass(frozen=True)
class Precompiled:
    """One overload of a kernel, as finished code for one backend. The others leave it out.

    The entry point takes the parameters' slots in order, unless the artifacts' `details` tell the
    driver otherwise. Launches check their arguments as for any kernel; nothing checks the code.
    """

    name: str
    backend: str
    parameters: tuple[Parameter, ...]
    """An array is copied back to the host only if it is marked `written`."""
    location: Location
    artifacts: tuple[Artifact, ...] = ()
    recipe: Any = None
    """In place of `artifacts`: JSON from which `Frontend.compile` makes them."""
    block: Dim3 | None = None
    """The block shape, if the code fixes it."""
    shared_bytes: int = 0
    """The static shared memory of a block."""
    dynamic_shared: bool = False
    """Whether a launch must give a size for more."""
    index: Scalar = I64
    """The type of the extents that follow an `array` parameter's address."""
    constants: Mapping[str, Any] = field(default_factory=dict)
    """JSON that tells apart overloads with equal parameters, for a launcher of the frontend's."""
    doc: str = ""
    origin: Mapping[str, Any] = field(default_factory=dict)
    """JSON that the manifest keeps for the frontend."""


@dataclass(frozen=True)
class Tool:
    """A line of `gpubuild doctor`."""

    name: str
    found: bool
    detail: str
    """Its version and place, or how to get it."""


class Plugin(ABC):
    """What every frontend, pass and backend has."""

    name: ClassVar[str]
    """Its name in the configuration and on the command line."""
    interface_version: ClassVar[int]
    """The `INTERFACE_VERSION` that it was written for, as a literal."""
    options: ClassVar[tuple[Option, ...]] = ()
    reads_options_of: ClassVar[tuple[str, ...]] = ()
    """Other plugins whose options its results depend on. They come as `Context.other_options`."""

    def version(self, context: Context) -> str:
        """Identifies the outside tools that the output depends on. It must be quick.

        The host adds the plugin's own code and options to its cache keys.
        """
        return ""

    def prepare(self, context: Context) -> None:  # noqa: B027
        """Import and load what the work needs, so that workers start warm. It is only a hint."""

    def close(self, context: Context) -> None:  # noqa: B027
        """Stop whatever the plugin left running. It is called when a build or a watch ends."""

    def tools(self, context: Context) -> Sequence[Tool]:
        """The state of the outside tools that it uses."""
        return ()


class Frontend(Plugin):
    """Translates one source language into IR, or into finished code."""

    shares_files: ClassVar[bool] = False
    """Whether another frontend may claim its files too, for kernels of another kind."""
    fallback_for: ClassVar[str] = ""
    """A frontend whose translations go through this one's `retry` when they have errors."""

    @abstractmethod
    def claims(self, path: Path, context: Context) -> bool:
        """Whether a file is this frontend's to translate. It is asked about every file."""

    def units(self, paths: Sequence[Path], context: Context) -> Sequence[Unit]:
        """Group the files that it claimed in one top-level package."""
        return [Unit((path,)) for path in paths]

    @abstractmethod
    def translate(self, unit: Unit, context: Context) -> Translation:
        """Translate a unit, in a process that holds no project module from an earlier build."""

    def translate_object(self, kernel: object, context: Context) -> Translation | None:
        """Translate a live kernel at its first launch, or give None if it is another frontend's."""
        return None

    def retry(self, unit: Unit, failed: Translation, context: Context) -> Translation:
        """With `fallback_for`: what takes the place of that frontend's translation of a unit."""
        return failed

    def compile(self, recipe: Any, context: Context) -> Sequence[Artifact]:
        """Make the artifacts of a `Precompiled.recipe`. With none, that overload is left out.

        The host runs these on all cores and caches each by its recipe, which must therefore hold
        all that the result depends on. The project's modules are not imported here.
        """
        raise NotImplementedError("a frontend that gives a recipe must define `compile`")


class Pass(Plugin):
    """Changes kernels between the frontend and the backends, if the project's `passes` lists it."""

    @abstractmethod
    def run(self, kernel: Kernel, context: Context) -> Kernel:
        """The changed kernel, which the host verifies."""


class Backend(Plugin):
    """Compiles IR for one driver."""

    capabilities: ClassVar[frozenset[Capability]]
    """The host refuses, at its source line, whatever a kernel needs beyond these."""
    shared_bytes: ClassVar[int] = 48 * 1024
    """The most static shared memory that a kernel may have."""
    runs_on_gpu: ClassVar[bool] = True
    """Whether `forall` loops are scheduled for many light threads, or for a few cores."""
    embeds_lines: ClassVar[bool] = False
    """Whether its artifacts depend on where in the sources the statements are."""
    keeps_conversions: ClassVar[bool] = False
    """Whether it is given `ir.CONVERSIONS`, which mark the bit operations that stand for them."""
    keeps_checks: ClassVar[bool] = False
    """Whether it is given each `Check`, and calls `transforms.lower_checks` after its passes."""
    keeps_approximations: ClassVar[bool] = False
    """Whether it is given `ir.APPROXIMATIONS` and `ir.COUNTERS`, and not code in their place."""
    compiles_on_demand: ClassVar[bool] = False
    """Whether a first launch compiles only those of a plan's stages that it runs. That suits a slow
    backend which refuses next to nothing, since a refusal then comes in the middle of a call."""

    def target(self, context: Context) -> Target:
        """The hardware that `forall` loops are scheduled for, if more is known than its kind."""
        together = {Capability.WARPS, Capability.BARRIERS, Capability.SHARED_MEMORY}
        return replace(GPU if self.runs_on_gpu else CPU, cooperates=together <= self.capabilities)

    @abstractmethod
    def compile(self, kernel: Kernel, context: Context) -> Sequence[Artifact]:
        """Compile a verified kernel, which holds no `Forall` or `Print`, and as a rule no `Check`.

        The entry point takes `kernel.slots` in order. Equal input must give equal bytes.
        """

    def relocate(
        self,
        kernel: Kernel,
        artifacts: Sequence[Artifact],
        moves: Mapping[Location, Location],
        context: Context,
    ) -> Sequence[Artifact]:
        """With `embeds_lines`: update artifacts whose kernel has only moved in its sources."""
        return self.compile(kernel, context)

    def choices(
        self, kernel: Kernel, grid: Dim3, block: Dim3, limits: Limits, context: Context
    ) -> Sequence[Choice]:
        """Other ways to compile a kernel for such a launch, which `gpubuild tune` times."""
        return ()

    def compile_choice(
        self, kernel: Kernel, choice: Choice, target: str, context: Context
    ) -> Sequence[Artifact]:
        """What takes the place of those artifacts of `compile` that have this target.

        It must be right for every launch. The choice comes from a file that people can edit, so
        raise `SourceError` for one that makes no sense.
        """
        raise SourceError(f"the {self.name} backend has no choices")

    def show(self, kernel: Kernel, form: str, context: Context) -> str | None:
        """The text of an intermediate form, such as "llvm", if it has one of that name."""
        return None
