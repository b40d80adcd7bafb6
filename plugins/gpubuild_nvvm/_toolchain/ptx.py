"""Edits the PTX that libNVVM writes, and reads ptxas's report on it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

from gpubuild import ir

Place: TypeAlias = tuple[str, int, int]
"""A path, a line and a column."""

OLDEST_VERSION = "6.3"
"""The first version of PTX that has everything which the backend writes. It came with CUDA 10."""

_VERSION = re.compile(r"^\.version (\S+)$", re.MULTILINE)
_TARGET = re.compile(r"^\.target (\w+)", re.MULTILINE)
_ENTRY = re.compile(r"\.entry [^(]*\(([^)]*)\)")
_PARAMETER = re.compile(r"\.param \.[busf](\d+)")
_LOC = re.compile(r"^\t\.loc\s+(\d+) (\d+) (\d+).*\n", re.MULTILINE)
_FILE = re.compile(r'^\t\.file\s+(\d+) "(.*)".*\n', re.MULTILINE)
_COMMENT = re.compile(r"^\s*//.*\n", re.MULTILINE)
_NEWER_HINT = re.compile(r'^\s*\.pragma "used_bytes_mask.*\n', re.MULTILINE)
_ABSOLUTE = re.compile(r"\tabs\.s(16|32|64)\s+(%\w+), (%\w+);")
_INTEGER_STORE = re.compile(r"\t(st\.\S*[usb](8|16|32))\s+(\[.*\]), (.*);")
_FLOAT_IN_BITS = re.compile(r"\s(?![\w.]*\.[us]\d)[\w.]*\.b?f(16|32|64)\s+\{?%r")
_REGISTER_BITS = {"%rs": 16, "%r": 32, "%rd": 64}
_SIGNED_EXTREME = re.compile(r"\t(min|max)\.s(16|32)\b")
_NEGATIONS = [
    re.compile(rf"\t{name}\.s(16|32)\s+(%\w+), {operands};")
    for name, operands in (("neg", r"(%\w+)"), ("sub", r"0, (%\w+)"), (r"mul\.lo", r"(%\w+), -1"))
]


def least_version(ptx: str) -> str:
    """The version to declare. More than 4 KiB of parameters came with PTX 8.1."""
    for entry in _ENTRY.findall(ptx):
        end = 0
        for bits in _PARAMETER.findall(entry):
            end += -end % (int(bits) // 8) + int(bits) // 8
        if end > 4096:
            return "8.1"
    return OLDEST_VERSION


def with_version(ptx: str, version: str) -> str:
    """A driver refuses PTX that declares a later version than its own, whatever it holds."""
    return _VERSION.sub(f".version {version}", ptx, count=1)


def at_least(ptx: str, target: str, version: str) -> str:
    """PTX that declares neither an older architecture nor an older version than these."""
    [old_target], [old_version] = _TARGET.findall(ptx), _VERSION.findall(ptx)
    if architecture_number(old_target) < architecture_number(target):
        ptx = _TARGET.sub(f".target {target}", ptx)
    return with_version(ptx, max(old_version, version, key=float))


def architecture_number(name: str) -> int:
    """90 for "sm_90", "sm_90a" and "compute_90"."""
    return int(re.sub(r"\D", "", name))


def _wrapping_absolute(found: re.Match[str]) -> str:
    """ptxas takes the result of `abs` to have no sign, but that of the least integer has one."""
    bits, result, operand = found.groups()
    return (
        f"\t{{ .reg .b{bits} sign; shr.s{bits} sign, {operand}, {int(bits) - 1}; "
        f"xor.b{bits} {result}, {operand}, sign; sub.s{bits} {result}, {result}, sign; }}"
    )


def _masked_store(found: re.Match[str]) -> str:
    """If a store cuts short what a float operation wrote, ptxas converts it to an integer."""
    opcode, bits, address, source = found.groups()
    steps: list[str] = []

    def masked(register: re.Match[str]) -> str:
        if (width := _REGISTER_BITS.get(register[1], 0)) <= int(bits):
            return register[0]
        low, mask = f"low{len(steps)}", 2 ** int(bits) - 1
        steps.append(f".reg .b{width} {low}; and.b{width} {low}, {register[0]}, {mask}; ")
        return low

    source = re.sub(r"(%[a-z]+)\d+", masked, source)
    return f"\t{{ {''.join(steps)}{opcode} {address}, {source}; }}" if steps else found[0]


def portable(ptx: str) -> str:
    """libNVVM's text without its comments, and without what some versions of ptxas get wrong."""
    ptx = _NEWER_HINT.sub("", _COMMENT.sub("", ptx))
    ptx = _ABSOLUTE.sub(_wrapping_absolute, ptx)
    if _FLOAT_IN_BITS.search(ptx):
        ptx = _INTEGER_STORE.sub(_masked_store, ptx)
    if not _SIGNED_EXTREME.search(ptx):
        return ptx
    # For sm_90 and sm_100, ptxas 12.9 and 13.0 fuse min(min(a, -b), c) into one instruction and
    # lose the sign. They do not see that ~(b - 1) is a negation.
    for pattern in _NEGATIONS:
        ptx = pattern.sub(r"\tadd.s\1 \t\2, \3, -1;\n\tnot.b\1 \t\2, \2;", ptx)
    return ptx


def place_of(location: ir.Location) -> Place:
    """A location as PTX holds it. The path is ASCII, and cannot end the string that it is in."""
    path = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in location.path.encode(errors="surrogateescape")
    )
    return path, location.line, location.column


def with_lines(ptx: str, places: Sequence[Place]) -> str:
    """Replace the line numbers that libNVVM wrote, which count `places` from 1, by the places."""
    table = {(1, number): place for number, place in enumerate(places, 1)}
    return _relabel(ptx, lambda file, line, _: table.get((file, line)))


def with_moved_lines(ptx: str, moves: Mapping[Place, Place]) -> str:
    """PTX that `with_lines` made, as it would be if its statements were elsewhere."""
    paths = {int(number): path for number, path in _FILE.findall(ptx)}
    return _relabel(ptx, lambda file, *at: moves.get((paths[file], *at), (paths[file], *at)))


def _relabel(ptx: str, find: Callable[[int, int, int], Place | None]) -> str:
    numbers: dict[str, int] = {}

    def directive(match: re.Match[str]) -> str:
        place = find(*map(int, match.groups()))
        if place is None:
            return ""
        return f"\t.loc\t{numbers.setdefault(place[0], len(numbers) + 1)} {place[1]} {place[2]}\n"

    text = _LOC.sub(directive, _FILE.sub("", ptx)).rstrip() + "\n"
    return text + "".join(f'\t.file\t{number} "{path}"\n' for path, number in numbers.items())


def needed_version(report: str) -> str | None:
    """The version that ptxas asks for, if it has refused PTX for declaring too old a one."""
    found = re.findall(r"requires PTX ISA \.version (\d+)\.(\d+)", report)
    return "{}.{}".format(*max((int(a), int(b)) for a, b in found)) if found else None


def resources(report: str) -> dict[str, dict[str, int]]:
    """Each entry point's registers, bytes of static shared memory and bytes of spills."""
    found = {}
    for part in report.split("Compiling entry function '")[1:]:
        patterns = {
            "registers": r"Used (\d+) registers",
            "shared_bytes": r"(\d+) bytes smem",
            "spills": r"(\d+) bytes spill stores",
        }
        found[part.partition("'")[0]] = {
            name: int(match[1]) if (match := re.search(pattern, part)) else 0
            for name, pattern in patterns.items()
        }
    return found
