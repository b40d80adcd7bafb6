"""Hints on loops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from llvmlite import ir as ll


def loop_metadata(module: Any, hint: Sequence[Any]) -> Any:
    """The `llvm.loop` node for a loop's back edges. It refers to itself, to be distinct."""
    inner = module.add_metadata(list(hint))
    node = ll.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, inner)
    return node
