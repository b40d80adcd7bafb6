"""A damaged assembly or PDB gives diagnostics or valid kernels, and never an exception."""

import struct
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fuzz import assemblies
from fuzz.effort import effort
from gpubuild import ir
from gpubuild_msil._metadata.attributes import read_attribute
from gpubuild_msil._metadata.blob import Blob, Damaged
from gpubuild_msil._metadata.code import read_code
from gpubuild_msil._metadata.image import Image
from gpubuild_msil._metadata.signatures import Signatures
from gpubuild_msil._metadata.tables import Metadata
from gpubuild_msil._metadata.types import INT32, STRING, VOID, Signature
from msil import dotnet


def test_the_undamaged_seed_translates(tmp_path):
    translation = assemblies.translate(tmp_path, "pdb", [])
    assert not translation.diagnostics
    assert len(translation.kernels) == len(assemblies.CLASSES) + 1


@pytest.mark.parametrize("part", assemblies.PARTS)
def test_damage_to_each_part(tmp_path, part):
    outcomes = set()

    @effort(12)
    @given(assemblies.edits(part))
    def damage(changes):
        translation = assemblies.translate(tmp_path, part, changes)
        assert all(found.message for found in translation.diagnostics)
        outcomes.update(found.severity for found in translation.diagnostics)

    damage()
    assert ("error" in outcomes) == (part != "pdb")  # Without a PDB, only the lines are lost.


class Heap:
    """Metadata whose every blob is the same."""

    def __init__(self, data):
        self.blob = lambda _: Blob(data)


def signature(data):
    return Signatures(Heap(data), lambda _: INT32).method(0)


READERS = [
    signature,
    lambda data: read_code(Blob(bytes([len(data) << 2 | 2]) + data)),
    lambda data: read_code(Blob(b"\x1b\x30\0\0\1\0\0\0\0\0\0\0\x2a" + data)),
    lambda data: read_attribute(Blob(data), Signature(True, 0, VOID, (STRING,))),
]


@effort(300)
@given(st.sampled_from(READERS), st.lists(st.integers(0, 0x46) | st.integers(0, 255), max_size=40))
def test_any_bytes_are_read_or_called_damaged(reader, data):
    try:
        assert reader(bytes(data)) is not None
    except Damaged as error:
        assert str(error)


def test_a_signature_cannot_nest_without_end():
    assert str(signature(b"\0\0" + b"\x1d" * 99 + b"\x08").result) == "int" + "[]" * 99
    with pytest.raises(Damaged, match="nests more than 100 deep"):
        signature(b"\0\0" + b"\x1d" * 1_000_000)


def test_a_name_cannot_fill_its_heap():
    metadata = Metadata(assemblies.seed()[0][".pdb"])
    metadata.streams["#Strings"] = b"a" * 8193 + b"\0"
    assert len(metadata.string(1)) == 8192
    with pytest.raises(Damaged, match="more than 8,192 bytes"):
        metadata.string(0)


def test_an_embedded_pdb_unpacks_to_no_more_than_it_claims(monkeypatch):
    image = Image(assemblies.seed()[0][".dll"])
    packed = zlib.compress(bytes(1 << 22), wbits=-zlib.MAX_WBITS)
    for claimed in (100, 0, 1 << 31):
        entry = b"MPDB" + struct.pack("<I", claimed) + packed
        monkeypatch.setattr(image, "_debug_entry", lambda _, entry=entry: entry)
        if claimed == 100:
            assert len(image.embedded_pdb()) == 100
        else:
            with pytest.raises(Damaged, match=f"claims to have {claimed} bytes"):
                image.embedded_pdb()


def test_braces_in_a_type_s_name_stay_text_in_a_message(tmp_path):
    data = assemblies.seed()[0][".dll"]
    (tmp_path / "Seed.dll").write_bytes(data.replace(b"ArgumentException", b"Argu{entException"))
    translation = dotnet.translate(tmp_path / "Seed.dll", kernels=("Control.Run",), checked=True)
    (kernel,) = (k for k in translation.kernels if k.name == "Control.Run")
    messages = [s.message for s in ir.walk(kernel.body) if isinstance(s, ir.Check)]
    assert any(message.startswith("Argu{{entException") for message in messages)


def test_a_library_method_with_other_parameters_is_not_available(tmp_path):
    data = assemblies.seed()[0][".dll"]
    (tmp_path / "Seed.dll").write_bytes(data.replace(b"Barrier\0", b"Shuffle\0"))
    (error,) = dotnet.translate(tmp_path / "Seed.dll", kernels=("Memory.Run",)).diagnostics
    assert error.message == "`Gpu.Shuffle()` is not available in a kernel"
