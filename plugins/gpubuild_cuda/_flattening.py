"""Has LLVM link what a file's kernels call, inline it, and put their locals into registers.

Nothing else runs, so loops and branches stay as they were written. The text that comes out is in
llvmlite's dialect, whichever clang made the input.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from llvmlite import binding as llvm

_ATTRIBUTES = re.compile(r"^attributes #\d+ = \{.*", re.MULTILINE)
# The passes need no target, and run with the host's.
_UNWANTED = re.compile(r' (noinline|optnone|"target-(cpu|features)"="[^"]*")')
_KEEPS = re.compile(r"^@llvm\.(?:compiler\.)?used = .*", re.MULTILINE)
_NEEDED = re.compile(
    r"^(?:declare .*?@([\w.$]+)\(|@([\w.$]+) = external (?!.*addrspace\(3\)))", re.M
)


def _parsed(text: str) -> Any:
    text = _ATTRIBUTES.sub(lambda found: _UNWANTED.sub("", found[0]), text)
    return llvm.parse_assembly(_KEEPS.sub("", text))


def _defines(text: str, name: str) -> bool:
    name = re.escape(name)
    pattern = rf"^(?:define (?!internal).*?@{name}\(|@{name} = (?!external|internal|private))"
    return bool(re.search(pattern, text, re.MULTILINE))


def flatten(text: str, others: Sequence[str]) -> str:
    """A file's module, linked with those of the others that define something that it lacks.

    Raises `RuntimeError` if LLVM cannot read or link them.
    """
    module, pending, unused = _parsed(text), [text], list(others)
    while pending and unused:
        for function, variable in _NEEDED.findall(pending.pop()):
            if other := next((t for t in unused if _defines(t, function or variable)), None):
                unused.remove(other)
                pending.append(other)
                module.link_in(_parsed(other))
    for function in module.functions:
        if not function.is_declaration:
            function.add_function_attribute("alwaysinline")
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    passes = llvm.create_new_module_pass_manager()
    for _ in range(2):  # The first round may find where a function pointer points.
        passes.add_sroa_pass()
        passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return str(module)
