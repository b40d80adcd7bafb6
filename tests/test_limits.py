"""The figures of docs/limits.md are those of the code."""

import re
from pathlib import Path

import pytest

from gpubuild._host.build import entries
from gpubuild._host.project import config
from gpubuild.plugin import Backend
from gpubuild.transforms import recursion
from gpubuild_cpu._codegen import layout
from gpubuild_cuda._clang import compiling
from gpubuild_cuda._llvm import refusals
from gpubuild_cuda._lowering import parameters, printing
from gpubuild_cuda._lowering.memory import members, storage
from gpubuild_msil import _limits as csharp
from gpubuild_python import _limits as python
from gpubuild_runtime._device import array
from gpubuild_runtime._format import manifest_checks, reports
from gpubuild_runtime._language import signatures
from gpubuild_runtime.driver import Limits

PAGE = (Path(__file__).parents[1] / "docs/limits.md").read_text("utf-8")
UNITS = {"": 1, "s": 1, "KiB": 1 << 10, "MiB": 1 << 20}

# For each section, how each of its rows starts.
CONSTANTS = {
    "Python": {
        "A file": "LARGEST_SOURCE",
        "Bytecode instructions": "MAX_STEPS",
        "Depth of calls": "DEEPEST_CALL",
        "Overloads": signatures.MAX_OVERLOADS,
        "Depth of a parameter's": signatures._MAX_DEPTH,
        "Passes": "MAX_ATTEMPTS",
        "A captured table": "LARGEST_TABLE",
        "One local array": "LARGEST_LOCAL",
        "Elements of one whose shape": "DEFAULT_ROOM",
        "Items in a tuple": "MAX_ITEMS",
        "Items that a range": "MAX_UNPACKED",
        "Items of a tuple whose loop": "MAX_UNROLLED",
        "Fields": "MAX_FIELDS",
        "Bits": "MAX_BITS",
        "Characters": "LONGEST_TEXT",
    },
    "C#": {
        "A source file": "LARGEST_SOURCE",
        "An assembly": "LARGEST_FILE",
        "Bytes in a name": "LONGEST_NAME",
        "Instructions in a kernel": "MAX_STEPS",
        "Depth of calls": "DEEPEST_CALL",
        "Overloads": "MAX_OVERLOADS",
        "Instructions that a type's": "MAX_STATIC_STEPS",
        "A static table": "LARGEST_TABLE",
        "All the arrays": "MAX_STATIC_BYTES",
        "One local array": "LARGEST_LOCAL",
        "Nesting of types": "DEEPEST_TYPE",
        "Types named": "LARGEST_TYPE",
        "Elements of an inline array": "LONGEST_INLINE_ARRAY",
        "Numbers in a struct that is used": "MAX_FIELDS",
        "Numbers in a struct that stays": "MAX_STORED_FIELDS",
    },
}
MODULES = {"Python": python, "C#": csharp}
FIGURES = {
    "Every build": {
        "Importing": next(o.default for o in config.SETTINGS if o.name == "timeout"),
        "Nesting": entries.DEEPEST_NESTING,
        "Shared memory": Backend.shared_bytes,
        "Depth of [recursion]": recursion.MAX_DEPTH,
        "The stack": recursion.LARGEST_STACK,
        "A thread's local arrays": layout._LOCAL_LIMIT,
    },
    **{
        section: {row: vars(MODULES[section]).get(name, name) for row, name in rows.items()}
        for section, rows in CONSTANTS.items()
    },
    "CUDA C++": {
        "One run of clang": compiling._MAX_SECONDS,
        "Instructions": refusals.MAX_INSTRUCTIONS,
        "Nesting": refusals.MAX_NESTING,
        "Members": refusals.MAX_MEMBERS,
        "Pointers": members.MAX_POINTERS,
        "Bytes of one argument": parameters._MAX_BYTES,
        "A variable's initial value": storage._MAX_BYTES,
        "Different texts": printing.MAX_CASES,
        "Columns": printing._MAX_WIDTH,
    },
    "Launches": {
        "Elements in an array": array.INDEX_LIMIT - 1,
        "Threads in a block": Limits().threads_per_block,
        "A block's depth": Limits().block[2],
        "Blocks along x": Limits().grid[0],
        "Blocks along y or z": max(Limits().grid[1:]),
        "Numbers in one record": manifest_checks._MAX_SLOTS - 1,
        "What one launch prints": 4 * reports.PRINT_WORDS,
    },
}


def stated():
    """For each section that has a table of limits, the first cell and the figure of each row."""
    pattern = r"^## (.*)\n\n\| Limit on .*\n.*\n((?:\|.*\n)+)"
    return {
        title: [
            (row, int(number.replace(",", "")) * UNITS[unit])
            for row, number, unit in re.findall(r"^\| (.*?) \| (\S+) ?(\w*) \|", table, re.M)
        ]
        for title, table in re.findall(pattern, PAGE, re.M)
    }


@pytest.mark.parametrize("section", FIGURES)
def test_each_figure_is_the_code_s(section):
    for (row, figure), (start, value) in zip(
        stated()[section], FIGURES[section].items(), strict=True
    ):
        assert (row[: len(start)], figure) == (start, value)


def test_no_table_and_no_limit_of_a_frontend_is_left_out():
    assert list(stated()) == list(FIGURES)
    for section, module in MODULES.items():
        names = {name for name in CONSTANTS[section].values() if isinstance(name, str)}
        in_prose = {"MAX_ROOM", "MAX_RANK"}  # A row's note has one, and docs/python.md the other.
        assert set(filter(str.isupper, vars(module))) - in_prose == names
