"""The kernel IR, which frontends make and backends read. It is part of the plugin interface.

`_nodes.py` and `_operations.py` are its specification; `Builder` is the way to write it.
"""

from gpubuild_runtime._datatypes import DataType, Field, Leaf, Record, Scalar, align, leaves

from ._barriers import divergent_barriers
from ._builder import (
    Builder,
    Operand,
    View,
    array_parameter,
    pointer_parameter,
    pointer_type,
    scalar_type,
    value_parameter,
)
from ._constants import FALSE, TRUE, const, fold
from ._graph import BasicBlock, Branch, Iterate, Jump
from ._json import kernel_from_json, kernel_to_json
from ._memory import SharedLayout, pointer_roots, shared_layout, written_parameters
from ._needs import needs
from ._nodes import (
    WARP_SIZE,
    Address,
    Allocation,
    Apply,
    Atomic,
    Block,
    Body,
    Break,
    Check,
    Const,
    Continue,
    Forall,
    If,
    Kernel,
    Label,
    Load,
    Location,
    Loop,
    Parameter,
    Pointer,
    Print,
    Read,
    Return,
    Space,
    Statement,
    Store,
    Temp,
    Type,
    Value,
    Variable,
    Write,
)
from ._operations import ATOMICS, OPERATIONS, Capability, Effect, Operation
from ._printer import format_kernel
from ._reports import lower_reports
from ._scopes import repair_scopes
from ._simplify import simplify
from ._structurise import structurise
from ._traversal import (
    allocations,
    bodies,
    falls_through,
    map_bodies,
    map_operands,
    operands,
    result,
    rewrite,
    variables,
    walk,
)
from ._uniformity import UNIFORM, VARYING, Uniformity, Variation, analyse_uniformity
from ._verify import InvalidIR, verify

BOOL, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64 = Scalar

__all__ = ["DataType", "Field", "Leaf", "Record", "Scalar", "align", "leaves", "divergent_barriers", "Builder", "Operand", "View", "array_parameter", "pointer_parameter", "pointer_type", "scalar_type", "value_parameter", "FALSE", "TRUE", "const", "fold", "BasicBlock", "Branch", "Iterate", "Jump", "kernel_from_json", "kernel_to_json", "SharedLayout", "pointer_roots", "shared_layout", "written_parameters", "needs", "WARP_SIZE", "Address", "Allocation", "Apply", "Atomic", "Block", "Body", "Break", "Check", "Const", "Continue", "Forall", "If", "Kernel", "Label", "Load", "Location", "Loop", "Parameter", "Pointer", "Print", "Read", "Return", "Space", "Statement", "Store", "Temp", "Type", "Value", "Variable", "Write", "ATOMICS", "OPERATIONS", "Capability", "Effect", "Operation", "format_kernel", "lower_reports", "repair_scopes", "simplify", "structurise", "allocations", "bodies", "falls_through", "map_bodies", "map_operands", "operands", "result", "rewrite", "variables", "walk", "UNIFORM", "VARYING", "Uniformity", "Variation", "analyse_uniformity", "InvalidIR", "verify", "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "F32", "F64"]
