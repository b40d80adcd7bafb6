"""Writes one kernel's IR into a control-flow graph, and keeps what is known about its values."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Diagnostic
from gpubuild.transforms import recursion

from .._limits import MAX_STEPS
from .demanded_bits import without_harmless_checks
from .kinds import Array, Maybe, Number, Refusal, TooLarge, Unusable, Value
from .widening import Demands


@dataclass(eq=False)
class Node:
    """A basic block that can still be added to."""

    order: int
    statements: list[ir.Statement] = field(default_factory=list)
    targets: tuple[Node, ...] = ()
    condition: ir.Value | None = None
    forall: tuple[tuple[ir.Temp, ...], tuple[ir.Value, ...]] | None = None
    independent: bool = False
    location: ir.Location | None = None
    pinned: bool = False
    """It marks the start or the end of a loop, so it stays even if it is empty."""


@dataclass
class OuterLoop:
    """An ordinary loop that is in no parallel one."""

    site: Hashable
    carried: set[ir.Variable] = field(default_factory=set)
    """The numbers that it changes."""
    operations: list[list[Node]] = field(default_factory=list)
    """The nodes of each outermost parallel loop inside it."""
    holds_forall: bool = False
    """Whether the author wrote one of those."""


@dataclass
class Findings:
    """What one attempt at a kernel leaves for the next.

    A loop is first translated with the types that its variables enter with. If others come round
    to its start, they are kept here, and the kernel is translated again.
    """

    samples: dict[Hashable, list[Value]] = field(default_factory=dict)
    allocations: dict[Hashable, ir.Allocation] = field(default_factory=dict)
    widened: set[Hashable] = field(default_factory=set)
    """The operations that have 64 bits, because of where their results go."""
    sometimes_set: dict[Hashable, dict[str, Value]] = field(default_factory=dict)
    """For each call, the locals that are read where they may not be set, each with a stand-in."""
    in_memory: set[Hashable] = field(default_factory=set)
    """The array expressions whose results need memory, as those that are changed in place do."""
    in_registers: dict[Hashable, tuple[int, ...]] = field(default_factory=dict)
    """The calls such as `np.zeros` whose arrays share a variable with vectors, of these shapes."""
    recursive: set[Hashable] = field(default_factory=set)
    """The calls whose functions go on to call themselves."""
    rebound: dict[Hashable, tuple[ir.DataType, tuple[int, ...] | None]] = field(
        default_factory=dict
    )
    """By loop and name, the variables that are given new arrays, with their type and any
    constant shape."""
    has_no_grid: bool = False
    """Whether the kernel works on whole arrays, and never tells one thread from another."""
    row_loops: set[Hashable] = field(default_factory=set)
    """The ordinary loops whose operations on arrays are too small for launches of their own."""
    table_names: dict[int, str] = field(default_factory=dict)
    tables: dict[int, tuple[Any, Array]] = field(default_factory=dict)
    """Each NumPy array that has been packed, by its identity."""
    settled: bool = False
    has_new_types: bool = False
    """Whether this attempt has added a sample that is no array."""

    def add(self, key: Hashable, sample: Value) -> None:
        # An array's type may come from a number's, and no later sample could take it back.
        if not (isinstance(sample, Array | Unusable) and self.has_new_types):
            self.samples.setdefault(key, []).append(sample)
        self.has_new_types |= not isinstance(sample, Array | Unusable)
        self.settled = False

    @property
    def placements(self) -> Hashable:
        """Changes when an array is found another place, which puts the samples out of date."""
        counts = map(len, (self.in_memory, self.in_registers, self.row_loops))
        return *counts, *self.rebound.values(), self.has_no_grid

    def move_to_memory(self, identities: Iterable[tuple[Hashable, object]]) -> None:
        """Have the next attempt keep some results in local arrays."""
        if sites := {site for site, _ in identities} - self.in_memory:
            self.in_memory |= sites
            self.settled = False


class Emitter(ir.Builder):
    """A builder for one attempt at one kernel."""

    inline: Callable[..., Value]
    """Translates a call to a function that is written in Python."""
    elementwise: Callable[..., Value]
    """Applies a function of numbers to arrays."""
    note_store: Callable[[Array | None], None]
    """Is told of each array that is written, or with None that other threads may have written."""
    held: Callable[[], Iterator[Value]]
    """The values in the variables and on the stacks of the calls that are under way."""

    def __init__(
        self, location: ir.Location, index: ir.Scalar, checked: bool, findings: Findings
    ) -> None:
        super().__init__(location)
        self.integer = index
        """The type of `int`, of positions and of lengths."""
        self.checked = checked
        self.is_exact = False
        self.is_generic = False
        self.findings = findings
        self.diagnostics: dict[Hashable, Diagnostic] = {}
        self.site: Hashable = ()
        """Names the present instruction and the calls that lead to it, alike in every attempt."""
        self.positions: dict[ir.Value, str] = {}
        """The values that are positions, or products of two, such as "block_idx.x"."""
        self.cell_types: dict[Hashable, Value] = {}
        """The annotations of the locals that nested functions can assign."""
        self.names_f64 = False
        self.unasked_f64: Diagnostic | None = None
        self.has_forall = False
        self.is_parallel = False
        """Whether the kernel's own code names `forall`, or it is annotated with a result."""
        self.loops: list[int] = []
        """When each loop around here began, in the order of the graph's nodes."""
        self.parallel_depth = 0
        """How many of those loops are `forall` loops."""
        self.serial_depth = 0
        """How many are row loops."""
        self.open_loops: list[OuterLoop] = []
        self.outer_loops: list[OuterLoop] = []
        """The loops that have ended, and whose only parallel loops are operations on arrays."""
        self.operations: set[ir.Temp] = set()
        """The first index of each parallel loop that comes from an operation on arrays."""
        self.wants_launches = False
        """Whether one thread has been given work on whole arrays, outside any parallel loop."""
        self.given: set[ir.Value] = set()
        """The slots of the kernel's parameters."""
        self.cut_from: dict[ir.Value, ir.Value] = {}
        """For the length of a slice, that of its array."""
        self.roots: set[ir.Value] = set()
        """The addresses of the arguments and of the work arrays."""
        self.made_at: dict[tuple[Any, ...], Hashable] = {}
        """For the parts of each array from a call such as `np.zeros`, the site of that call."""
        self.has_expressions = False
        self.iterated: list[Value] = []
        """The array expressions that the loops around here, or about to start, run over."""
        self.iterated_outside = 0
        """How many of them belong to the loops around here."""
        self.target = ""
        """The local that the result of the present call is assigned to."""
        self.last_comparison: tuple[Value, Value, str, Value] | None = None
        """Its result, left side, operator and right side, for the message of an `assert`."""
        self.none_tests: dict[Number, tuple[Maybe, bool]] = {}
        """The result of each `is None` or `is not None`, its subject, and whether it was `not`."""
        self.demands = Demands()
        self.unproved = 0
        """Counts the integer operations that their operands' bounds do not show to fit."""
        self.is_unbounded = False
        """Whether the present operation is on Python's integers, so that 64 bits may not wrap."""
        self.overflows: dict[ir.Value, ir.Value] = {}
        """The condition of each overflow check, and the result that it is about."""
        self.truncations: set[ir.Value] = set()
        """The results that keep only the low bits of their operands."""
        self.compared: set[ir.Value] = set()
        """The integers whose bounds have taken the place of a comparison."""
        self.frozen: tuple[ir.Value, ...] = ()
        """The arrays that the loops around here must not write."""
        self.overlaps: dict[ir.Value, ir.Value] = {}
        """If the arrays may be views: for each, the slot that is not 0 if it overlaps another."""
        self.rows: dict[ir.Value, tuple[ir.Value, tuple[ir.Value, ...]]] = {}
        """For the offset of a row of an array, that row's number and its shape."""
        self.returns_at: ir.Location | None = None
        self.ends_early: list[Node] = []
        self.must_not_branch = False
        self.calls = recursion.Calls()
        self.recursing: list[recursion.Function] = []
        """The recursive functions around here."""
        self.steps = 0
        self._bounds: dict[ir.Value, tuple[int, int]] = {}
        self._narrow_floats: dict[ir.Value, ir.Value] = {}
        self._count = 0
        self.nodes: list[Node] = []
        self.entry = self.node = self.new_node()
        self.enter(self.entry)

    @property
    def has_no_grid(self) -> bool:
        return self.is_parallel or self.has_forall or self.findings.has_no_grid

    @property
    def is_outside_threads(self) -> bool:
        """Whether a parallel loop here would be a launch of its own."""
        return self.has_no_grid and not (self.parallel_depth or self.serial_depth or self.recursing)

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise TooLarge

    def new_node(self, pinned: bool = False) -> Node:
        self.nodes.append(Node(self.next_order(), pinned=pinned))
        return self.nodes[-1]

    def next_order(self) -> int:
        self._count += 1
        return self._count

    def enter(self, node: Node) -> None:
        """Go on writing at the end of a node."""
        self.node, self._statements = node, node.statements

    @contextmanager
    def at(self, node: Node) -> Iterator[None]:
        """Write at the end of another node for a while."""
        with self.collect() as statements:
            yield
        node.statements += statements

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Write code that never runs, to learn the types of its values."""
        saved = self.node, self._statements, self.has_forall, self.ends_early[:]
        loops, self.open_loops = self.open_loops, []
        self.enter(self.new_node())
        try:
            yield
        finally:
            self.open_loops = loops
            self.node, self._statements, self.has_forall, self.ends_early = saved

    def go_on(self, pinned: bool = False) -> Node:
        """Go on in a node that comes after all so far."""
        if self.node.statements or self.node.pinned:
            self.node.targets = (self.new_node(),)
            self.enter(self.node.targets[0])
        self.node.order, self.node.pinned = self.next_order(), pinned
        return self.node

    def fork(self, condition: ir.Value | None) -> tuple[Node, Node]:
        """End the node with two ways on."""
        self.node.targets = targets = self.new_node(), self.new_node()
        self.node.condition, self.node.location = condition, self.location
        return targets

    def bounds(self, value: ir.Value) -> tuple[int, int]:
        """The least and the greatest that an integer can be."""
        if isinstance(value, ir.Const):
            return int(value.value), int(value.value)
        scalar = ir.scalar_type(value)
        if scalar is ir.BOOL:
            return 0, 1
        return self._bounds.get(value) or (scalar.minimum, scalar.maximum)

    def holds(self, low: int, high: int) -> bool:
        """Whether the type of `int` has room for some bounds."""
        return self.integer.minimum <= low and high <= self.integer.maximum

    def within(self, value: ir.Value, low: int, high: int) -> ir.Value:
        """Record that an integer lies between two bounds wherever it is used."""
        if isinstance(value, ir.Temp):
            known_low, known_high = self.bounds(value)
            self._bounds[value] = max(low, known_low), min(high, known_high)
        return value

    def convert(self, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
        if value.type is scalar:
            return value
        if (narrow := self._narrow_floats.get(value)) and narrow.type is scalar:
            return narrow  # So that a copy keeps every bit, and costs nothing.
        converted = super().convert(value, scalar)
        if scalar.is_float and (own := ir.scalar_type(value)).is_float and own.is_narrow:
            self._narrow_floats[converted] = value
        if scalar.is_integer and not ir.scalar_type(value).is_float:
            low, high = self.bounds(value)
            if scalar.minimum <= low and high <= scalar.maximum:
                self.within(converted, low, high)
        return converted

    def element(self, view: ir.View, indices: Sequence[ir.Value]) -> ir.Address:
        row, shape = self.rows.get(view.offset, (None, ()))
        if row and shape == view.shape:
            # Kept apart, the indices show that rows never meet, and a view needs no division.
            view = ir.View(view.base, ir.const(self.integer, 0), (row, *shape))
            indices = row, *indices
        return super().element(view, indices)

    def copy(self, value: ir.Value) -> ir.Value:
        """A temp of its own for a value. It costs nothing once the kernel has been simplified."""
        self.emit(ir.Apply(temp := ir.Temp(value.type), "convert", (value,), self.location))
        return temp

    def allocate(self, key: Hashable, make: Callable[[], ir.Allocation]) -> ir.Allocation:
        """An allocation that is the same object in every attempt."""
        if key not in self.findings.allocations:
            self.findings.allocations[key] = make()
        allocation = self.findings.allocations[key]
        if self.recursing and allocation.type.space is ir.Space.LOCAL:
            self.recursing[-1].allocations.add(allocation)
        return allocation

    def refuse(self, refusal: Refusal) -> None:
        """Report an error, unless it has no message or its place already has one."""
        if not refusal.message:
            return
        place = refusal.location or self.location
        error = Diagnostic("error", refusal.message, place, refusal.remedy)
        self.diagnostics.setdefault((place.path, place.line, place.column), error)

    def warn(self, message: str, remedy: str, location: ir.Location | None = None) -> None:
        place = location or self.location
        warning = Diagnostic("warning", message, place, remedy)
        self.diagnostics.setdefault((place.path, place.line, message), warning)

    def tree(self, depth: int) -> ir.Body:
        """The whole graph, structured, with stacks of some depth. Raises `recursion.Refused`."""
        blocks: dict[Node, ir.BasicBlock] = {}
        pending: list[Node] = []

        def block_of(node: Node) -> ir.BasicBlock:
            while len(node.targets) == 1 and not (node.statements or node.pinned):
                node = node.targets[0]
            if node not in blocks:
                blocks[node] = ir.BasicBlock(node.order, tuple(node.statements))
                pending.append(node)
            return blocks[node]

        entry = block_of(self.entry)
        for node in pending:
            targets, location = [*map(block_of, node.targets)], node.location or self.location
            if node.forall:
                blocks[node].terminator = ir.Iterate(
                    *node.forall, targets[0], targets[1], location, node.independent
                )
            elif node.condition is not None:
                blocks[node].terminator = ir.Branch(
                    node.condition, targets[0], targets[1], location
                )
            elif targets:
                blocks[node].terminator = ir.Jump(targets[0], location)
        recursion.lower_recursion(entry, self.calls, depth, "the kernel's `recursion_depth`")
        body = ir.structurise(entry, self.location) if entry.terminator else entry.body
        return without_harmless_checks(body, self.overflows, self.truncations, self.compared)
