"""The systems that a library can be built for, and the instruction sets of each."""

from __future__ import annotations

import platform
import sys
import sysconfig
from dataclasses import dataclass, replace
from importlib import import_module

from gpubuild.plugin import ToolMissing


@dataclass(frozen=True)
class InstructionSet:
    """One level of a processor family, for which a kernel gets an entry point of its own."""

    name: str
    cpu: str
    features: str
    needs: tuple[str, ...]
    """What the processor must have, by NumPy's names, since NumPy detects them for the driver."""
    width: int
    """The lanes of a gang, where the kernel leaves the choice open."""
    vector_bytes: int = 16
    streams: bool = True
    """Whether it has x86's stores that pass the caches by."""
    masked_sizes: tuple[int, ...] = ()
    """The element sizes that have masked loads and stores."""
    free_masks: bool = False
    """Whether it has registers for masks."""
    gathers: bool = False
    scatters: bool = False
    rounds: bool = True
    """Whether it has instructions for `floor` and its like, and for conversions of f16."""


_AVX2_NEEDS = ("AVX2", "FMA3", "F16C")
_X86_64 = (
    InstructionSet(
        "avx512",
        "x86-64-v4",
        "-prefer-256-bit",
        (*_AVX2_NEEDS, "AVX512F", "AVX512CD", "AVX512VL", "AVX512BW", "AVX512DQ"),
        width=32,
        vector_bytes=64,
        masked_sizes=(1, 2, 4, 8),
        free_masks=True,
        gathers=True,
        scatters=True,
    ),
    InstructionSet(
        "avx2",
        "x86-64-v3",
        "+fast-gather",
        _AVX2_NEEDS,
        16,
        vector_bytes=32,
        masked_sizes=(4, 8),
        gathers=True,
    ),
    InstructionSet("baseline", "x86-64", "", (), width=8, rounds=False),
)
_AARCH64 = (InstructionSet("baseline", "generic", "+neon", (), width=16, streams=False),)
# RV64GC, with no vectors. Its `pause` is a hint that every processor takes.
_RV64GC = "+m,+a,+f,+d,+c,+zihintpause"
_RISCV64 = (
    InstructionSet("baseline", "generic-rv64", _RV64GC, (), 4, streams=False, rounds=False),
)

INSTRUCTION_SETS = tuple(level.name for level in _X86_64)


@dataclass(frozen=True)
class Platform:
    """An operating system on a processor family."""

    system: str
    machine: str
    triple: str
    format: str
    tag: str
    levels: tuple[InstructionSet, ...]
    """Best first."""

    @property
    def name(self) -> str:
        """Its name in the configuration, and in an artifact's target."""
        return f"{self.system}-{self.machine}"


PLATFORMS = {
    target.name: target
    for target in (
        Platform("linux", "x86_64", "x86_64-linux-gnu", "so", "manylinux_2_5_x86_64", _X86_64),
        Platform("linux", "aarch64", "aarch64-linux-gnu", "so", "manylinux_2_17_aarch64", _AARCH64),
        Platform("linux", "riscv64", "riscv64-linux-gnu", "so", "manylinux_2_31_riscv64", _RISCV64),
        Platform("macos", "x86_64", "x86_64-apple-macos11", "dylib", "macosx_11_0_x86_64", _X86_64),
        Platform("macos", "aarch64", "arm64-apple-macos11", "dylib", "macosx_11_0_arm64", _AARCH64),
        Platform("windows", "x86_64", "x86_64-pc-windows-msvc", "dll", "win_amd64", _X86_64),
    )
}


def native_name() -> str:
    """The name of this machine's platform, which may not be in `PLATFORMS`."""
    system = {"darwin": "macos", "win32": "windows"}.get(sys.platform, sys.platform)
    machine = platform.machine().lower()
    return f"{system}-{ {'amd64': 'x86_64', 'arm64': 'aarch64'}.get(machine, machine) }"


def find_platform(name: str) -> Platform:
    """The platform with a name, or this machine's for "native"."""
    name = native_name() if name == "native" else name
    if name not in PLATFORMS:
        raise ToolMissing(
            f"the cpu backend cannot build for {name}: leave it out of `backends`, or set "
            f"`platform` in [tool.gpubuild.cpu] to one of {', '.join(PLATFORMS)}"
        )
    target = PLATFORMS[name]
    if name == native_name() and "musl" in (sysconfig.get_config_var("HOST_GNU_TYPE") or ""):
        # The library would run anywhere, but pip would not install a manylinux wheel here.
        return replace(target, tag=f"musllinux_1_1_{target.machine}")
    return target


def runs_here(level: InstructionSet) -> bool:
    """Whether this machine's processor has an instruction set of its own family."""
    features = getattr(import_module("numpy._core._multiarray_umath"), "__cpu_features__", {})
    return all(features.get(feature) for feature in level.needs)
