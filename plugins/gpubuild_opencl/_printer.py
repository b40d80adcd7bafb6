"""A kernel's statements in OpenCL C."""

from __future__ import annotations

from collections import Counter

from gpubuild import ir
from gpubuild_clike import Printer, Text, fill

from ._functions import Functions
from ._types import SPACES, UNSIGNED, VALUES, Types, literal, member_path, new_names

_BOTH_MEMORIES = "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE"
_ARITHMETIC = {"add": "{0:s} + {1:p}", "sub": "{0:s} - {1:p}", "mul": "{0:p} * {1:a}"}
_POSITIONS = {
    "thread_idx": "get_local_id",
    "block_idx": "get_group_id",
    "block_dim": "get_local_size",
    "grid_dim": "get_num_groups",
}

# An operation that is in no table is the built-in function of its name.
_ANY = {
    **_ARITHMETIC,
    **{f"{name}_nowrap": template for name, template in _ARITHMETIC.items()},
    "flat_index": "{0:p} * {1:a} + {2:p}",
    "neg": "-{0:a}",
    "div": "{0:p} / {1:a}",
    "mul_high": "mul_hi({0}, {1})",
    "and": "{0:a} & {1:a}",
    "or": "{0:a} | {1:a}",
    "xor": "{0:a} ^ {1:a}",
    "not": "~{0:a}",
    "shl": "{0:a} << {1:a}",
    "shr": "{0:a} >> {1:a}",
    "popcount": "(int)popcount({0})",
    "clz": "(int)clz({0})",
    "eq": "{0:s} == {1:s}",
    "ne": "{0:s} != {1:s}",
    "lt": "{0:s} < {1:s}",
    "le": "{0:s} <= {1:s}",
    "gt": "{0:s} > {1:s}",
    "ge": "{0:s} >= {1:s}",
    "select": "{0:a} ? {1:s} : {2:s}",
    "advance": "{0:s} + {1:p}",
    "address_bits": "(long)(size_t){0:a}",
    "dynamic_shared_bytes": "gb_dynamic_bytes",
    "barrier": f"barrier({_BOTH_MEMORIES})",
    "shared_barrier": "barrier(CLK_LOCAL_MEM_FENCE)",
    "fence_block": f"mem_fence({_BOTH_MEMORIES})",
    **{
        f"{name}.{axis}": f"(int){function}({number})"
        for name, function in _POSITIONS.items()
        for number, axis in enumerate("xyz")
    },
}
_FLOAT = {"abs": "fabs({0})", "min": "fmin({0}, {1})", "max": "fmax({0}, {1})"}
_BOOL = {"and": "{0:a} && {1:a}", "or": "{0:a} || {1:a}", "xor": "{0:a} != {1:a}", "not": "!{0:a}"}


class OpenclPrinter(Printer):
    """Also collects the types and functions that the statements use."""

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__(kernel, new_names())
        self.types, self.functions = Types(self.names), Functions()
        self._loops: list[ir.Label] = []
        self._gotos: Counter[tuple[type, ir.Label]] = Counter()
        self._unsigned: dict[Text, Text] = {}
        """For each expression that wraps, its form before the cast back to a signed type."""
        # OpenCL 1.2's fence reaches only the block, so accesses must not stop in a block's cache.
        self._bypasses_caches = any(
            isinstance(s, ir.Apply) and s.operation in ("fence", "fence_system")
            for s in ir.walk(kernel.body)
        )

    def constant(self, value: ir.Const) -> Text:
        return literal(value)

    def definition(self, name: str, kind: ir.Type, value: Text) -> str:
        return f"{self.types.of(kind)} {name} = {value};"

    def operation(self, statement: ir.Apply) -> Text:
        name, operands = statement.operation, [*map(self.text, statement.operands)]
        if statement.result is None or not operands:
            text = Text(_ANY.get(name) or f"{self.functions.fence(name)}()")
            if text.text.startswith("(int)"):
                self._unsigned[text] = Text(text.text.replace("(int)", "(uint)"))
            return text
        source, result = statement.operands[-1 if name == "select" else 0].type, statement.result
        if name == "reinterpret":
            return Text(f"(({self.types.of(result.type)}){operands[0]:a})")
        if isinstance(source, ir.Pointer):
            return fill(_ANY[name], *operands)
        if name == "convert":
            return self._convert(operands[0], source, ir.scalar_type(result))
        if name == "bitcast":
            # C promotes a narrow operand of `?:`, and `as_` needs its true width.
            cast = f"({VALUES[source]}){{0:a}}" if source.bits < 32 else "{0}"
            return fill(f"as_{VALUES[ir.scalar_type(result)]}({cast})", *operands)
        if source.is_signed and name in ("add", "sub", "mul", "neg", "shl"):
            return self._wrapping(name, operands, source)
        template = (_FLOAT if source.is_float else _BOOL if source is ir.BOOL else {}).get(name)
        if template is None and self._needs_function(statement, source):
            name = self.functions.arithmetic(name, source)
        elif name in ("shuffle", "ballot"):
            name = self.functions.warp(name)
        elif name in ("quot", "rem"):
            template = "{0:p} / {1:a}" if name == "quot" else "{0:a} % {1:a}"
        call = f"{name}({', '.join(['{}'] * len(operands))})"
        return fill(template or _ANY.get(name, call), *operands)

    def _needs_function(self, statement: ir.Apply, source: ir.Scalar) -> bool:
        name, last = statement.operation, statement.operands[-1]
        if name in ("quot", "rem"):
            return not isinstance(last, ir.Const) or last.value <= 0
        if name in ("div", "sqrt"):
            return self.kernel.exact and source is ir.F32
        return name in ("abs", "ctz", "reverse_bits")

    def _wrapping(self, name: str, operands: list[Text], scalar: ir.Scalar) -> Text:
        """Signed overflow is undefined in C, so the work is done on unsigned numbers."""
        first, *rest = operands
        first = self._unsigned.get(first) or fill(f"({UNSIGNED[scalar.bits]}){{0:a}}", first)
        unsigned = fill(_ANY[name], first, *(self._unsigned.get(text, text) for text in rest))
        signed = fill(f"({VALUES[scalar]}){{0:a}}", unsigned)
        self._unsigned[signed] = unsigned
        return signed

    def _convert(self, value: Text, source: ir.Scalar, target: ir.Scalar) -> Text:
        if source is ir.F16:
            value, source = Text(f"{self.functions.from_half()}({value})"), ir.F32
        if target is ir.F16:
            # An integer that a float cannot hold is far beyond the largest f16.
            wide = source if source.is_float else ir.F32
            return Text(f"{self.functions.to_half(wide)}({self._convert(value, source, wide)})")
        if target is ir.BOOL:
            return fill("{0:s} != 0", value)
        if source.is_float and target.is_integer:
            return Text(f"{self.functions.truncation(source, target)}({value})")
        if target is ir.F32 and source in (ir.I64, ir.U64):
            return Text(f"{self.functions.narrowing(source)}({value})")
        return value if source is target else fill(f"({VALUES[target]}){{0:a}}", value)

    def _place(self, address: ir.Address, scalar: ir.Scalar, volatile: bool = False) -> Text:
        """The scalar at an address, as something to read or assign."""
        pointer = ir.pointer_type(address.base)
        element = f"{self.text(address.base):a}[{self.text(address.index)}]"
        path = member_path(pointer.element, address.offset, scalar)
        volatile |= self._bypasses_caches and pointer.space is ir.Space.GLOBAL
        if path is not None and not volatile:
            return Text(element + path)
        at = f"&{element}{path or ''}"
        if path is None:
            at = f"(({SPACES[pointer.space]} uchar*){at} + {address.offset})"
        return fill("*({type}){0}", Text(at), type=self._pointer(scalar, pointer.space, volatile))

    def _pointer(self, scalar: ir.Scalar, space: ir.Space, volatile: bool) -> str:
        return self.types.of(ir.Pointer(scalar, space), volatile)

    def load(self, statement: ir.Load) -> Text:
        scalar = ir.scalar_type(statement.result)
        place = self._place(statement.address, scalar, statement.volatile)
        return fill("{0:p} != 0", place) if scalar is ir.BOOL else place

    def store(self, statement: ir.Store) -> Text:
        place = self._place(statement.address, ir.scalar_type(statement.value), statement.volatile)
        return fill("{0} = {1}", place, self.text(statement.value))

    def atomic(self, statement: ir.Atomic) -> Text:
        scalar, address = ir.scalar_type(statement.result), statement.address
        space = ir.pointer_type(address.base).space
        function = self.functions.atomic(statement.operation, scalar, space)
        operands = ", ".join(f"{self.text(operand)}" for operand in statement.operands)
        return Text(f"{function}(&{self._place(address, scalar):a}, {operands})")

    def _label(self, kind: type, label: ir.Label) -> str:
        stem = label.name or "block"
        return self.names.of((kind, label), f"{'next' if kind is ir.Continue else 'after'}_{stem}")

    def _land(self, kind: type, label: ir.Label) -> None:
        if self._gotos[kind, label]:
            self.line(f"{self._label(kind, label)}:;")

    def block(self, statement: ir.Block) -> None:
        with self.braces(""):
            self.body(statement.body)
        self._land(ir.Break, statement.label)

    def loop(self, statement: ir.Loop) -> None:
        condition, rest = self.loop_condition(statement)
        self._loops.append(statement.label)
        with self.braces("for (;;)" if condition is None else f"while ({condition})"):
            self.body(rest)
            self._land(ir.Continue, statement.label)
        self._loops.pop()
        self._land(ir.Break, statement.label)

    def jump(self, statement: ir.Break | ir.Continue) -> str:
        if self._loops and self._loops[-1] is statement.label:
            return "break;" if isinstance(statement, ir.Break) else "continue;"
        self._gotos[type(statement), statement.label] += 1
        return f"goto {self._label(type(statement), statement.label)};"
