"""Damages a .NET assembly or its PDB, part by part, and reads or translates the result."""

import contextlib
import functools
from pathlib import Path

from hypothesis import strategies as st

from gpubuild_msil._metadata.assembly import Assembly, Loader
from gpubuild_msil._metadata.blob import Damaged
from gpubuild_msil._metadata.pdb import Pdb
from gpubuild_msil._metadata.tables import Metadata, Table
from gpubuild_msil._metadata.types import Generics
from msil import dotnet

CLASSES = ("Control", "Structs", "Lambdas", "Memory")
PARTS = ("headers", "#~", "#Blob", "#Strings", "pdb", *CLASSES)


@functools.cache
def seed():
    """The undamaged files, and for each part its file and the positions of its bytes."""
    source = Path(__file__).with_name("Seed.cs")
    dll = dotnet.assembly("Seed", [source], "Release", [dotnet.declarations()])
    files = {suffix: dll.with_suffix(suffix).read_bytes() for suffix in (".dll", ".pdb")}
    data, assembly = files[".dll"], Loader().open(dll)
    root = data.index(b"BSJB")
    parts = {
        "headers": (".dll", [*range(0x3C, 0x40), *range(0x80, 0x250), *range(root, root + 110)]),
        "pdb": (".pdb", _read_part_of(files[".pdb"])),
    }
    for name, stream in assembly.metadata.streams.items():
        parts[name] = ".dll", range(start := data.index(stream), start + len(stream))
    for name in CLASSES:
        positions = []
        for owner in (t for t in assembly.types() if t.name.startswith(name)):
            for method in (method for method in owner.methods if method.has_body):
                start = assembly.image.at(assembly.metadata.row(method.token)[0]).position
                header = 1 if data[start] & 3 == 2 else 12
                last = method.code.blocks[-1].instructions[-1].offset
                positions += range(start, start + header + last + 1)
        parts[name] = ".dll", positions
    return files, parts


def _read_part_of(pdb):
    """Most of a PDB is a list of the compiler's references, which is never read."""
    metadata = Metadata(pdb)
    heap = pdb.index(metadata.streams["#Blob"])
    rows = map(metadata.row, metadata.tokens(Table.METHOD_DEBUG_INFORMATION))
    points = [heap + at + k for _, at in rows for k in range(len(metadata.blob(at).data) + 1)]
    return [*range(heap + 60), *points]


def edits(part):
    """A few changes, each a position and a step that is added to the byte there."""
    # Hypothesis favours small numbers, and a multiplier spreads those over the part.
    positions = seed()[1][part][1]
    position = st.integers(0, 1 << 20).map(lambda k: positions[k * 104_729 % len(positions)])
    step = st.sampled_from([1, -1, 2, 4, 128]) | st.integers(1, 255)
    return st.lists(st.tuples(position, step), min_size=1, max_size=3)


def translate(folder, part, changes):
    """The translation of a damaged copy. Each kernel that it has is verified."""
    files, parts = seed()
    for suffix, original in files.items():
        data = bytearray(original)
        for position, step in changes if suffix == parts[part][0] else ():
            data[position] = (data[position] + step) % 256
        (folder / f"Seed{suffix}").write_bytes(data)
    wanted = (f"{part if part in CLASSES else '*'}.Run",)
    return dotnet.translate(folder / "Seed.dll", kernels=wanted, checked=len(changes) % 2 == 0)


def read_assembly(data):
    """Decode all that the readers can of an assembly."""
    with contextlib.suppress(Damaged):
        assembly = Assembly(Path(__file__).with_name("Absent.dll"), data, Loader())
        assembly.attributed("GpuBuild.KernelAttribute"), assembly.pdb
        for owner in assembly.types():
            with contextlib.suppress(Damaged):
                _ = owner.name, owner.base, owner.packing_and_size, owner.generic_parameters
                owner.interfaces(Generics()), owner.overrides(Generics())
                [(field.type, field.offset) for field in owner.fields]
                for method in owner.methods:
                    str(method.bind()), method.parameter_names
                    method.attribute("GpuBuild.KernelAttribute")
                    if method.has_body:
                        assembly.locals(method.code.locals, Generics())
        for token in assembly.metadata.tokens(Table.METHOD_SPEC):
            str(assembly.method(token))


def read_pdb(data):
    """Decode all that the reader can of a portable PDB."""
    with contextlib.suppress(Damaged):
        pdb = Pdb(data)
        for row in range(1, 20):
            token = Table.METHOD_DEF << 24 | row
            pdb.sequence_points(token), pdb.local_names(token)
