"""Random graphs, irreducible ones included, must run the same blocks in the same order as trees."""

import json
import random

import pytest

from gpubuild import ir
from gpubuild.transforms import simplify

HERE = ir.Location("graph", 1)
STEPS = 60


class Leave(Exception):
    """Carries a jump statement out of the bodies that it leaves."""


def interpret(kernel, choices):
    """Run one thread. A load gives the next choice; the values stored are the trace."""
    values, trace, choices = {}, [], iter(choices)

    def value(operand):
        return operand if isinstance(operand, ir.Const) else values[operand]

    def labelled(statement):
        while True:
            try:
                run(statement.body)
            except Leave as leave:
                jump = leave.args[0]
                if getattr(jump, "label", None) is not statement.label:
                    raise
                if isinstance(jump, ir.Break):
                    return
            if isinstance(statement, ir.Block):
                return

    def run(body):
        for statement in body:
            match statement:
                case ir.Apply(temp, name, operands):
                    values[temp] = ir.fold(name, [value(v) for v in operands], temp.type)
                case ir.Read(temp, variable):
                    values[temp] = values[variable]
                case ir.Write(variable, operand):
                    values[variable] = value(operand)
                case ir.Load(temp):
                    values[temp] = ir.const(ir.I32, next(choices))
                case ir.Store(_, operand):
                    trace.append(value(operand).value)
                    if len(trace) == STEPS:
                        raise Leave(None)
                case ir.If(condition, then, otherwise):
                    run(then if value(condition).value else otherwise)
                case ir.Block() | ir.Loop():
                    labelled(statement)
                case _:
                    raise Leave(statement)

    with pytest.raises(Leave):
        run((*kernel.body, ir.Return((), HERE)))
    return trace


def reachable(edges, without=None):
    seen, pending = set(), [0]
    while pending:
        if (node := pending.pop()) not in seen and node != without:
            seen.add(node)
            pending += edges[node]
    return seen


def random_program(rng):
    """Each block adds to a total its number and a value from a block that dominates it."""
    size = rng.randint(1, 14)
    edges = []
    for node in range(size):
        forward = range(node + 1, size) if rng.random() < 0.7 and node + 1 < size else range(size)
        edges.append([rng.choice(forward) for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 2, 2]))])
    live = reachable(edges)
    sources = {
        node: rng.choice([d for d in live if d == node or node not in reachable(edges, d)])
        for node in live
    }
    return edges, sources


def expected(edges, sources, choices):
    node, total, loaded, trace, choices = 0, 0, {}, [], iter(choices)
    while len(trace) < STEPS:
        loaded[node] = next(choices)
        total += node + loaded[sources[node]]
        trace.append(total)
        if not edges[node]:
            break
        node = edges[node][0 if loaded[node] < 50 else -1]
    return trace


def build(edges, sources, orders):
    memory = ir.pointer_parameter("memory", ir.I32)
    cell = ir.Address(memory.slots[0], ir.const(ir.I32, 0))
    total = ir.Variable(ir.I32, "total")
    blocks = [ir.BasicBlock(order) for order in orders]
    loaded = {node: ir.Temp(ir.I32) for node in sources}
    for node, source in sources.items():
        b = ir.Builder(HERE)
        b.emit(ir.Load(loaded[node], cell, HERE, volatile=True))
        b.write(total, b.apply("add", b.read(total), b.apply("add", loaded[source], node)))
        b.store(cell, b.read(total))
        targets = [blocks[target] for target in edges[node]]
        if len(targets) == 2:
            blocks[node].terminator = ir.Branch(b.apply("lt", loaded[node], 50), *targets, HERE)
        elif targets:
            blocks[node].terminator = ir.Jump(targets[0], HERE)
        elif node % 2:
            b.return_()
        blocks[node].body = b.finish()
    body = (ir.Write(total, ir.const(ir.I32, 0), HERE), *ir.structurise(blocks[0], HERE))
    return ir.Kernel("graph", (memory,), body, HERE)


def test_random_graphs_keep_their_meaning():
    for seed in range(400):
        rng = random.Random(seed)
        edges, sources = random_program(rng)
        orders = list(range(len(edges)))
        if seed % 3 == 0:
            rng.shuffle(orders)
        tree = build(edges, sources, orders)
        simple = simplify(tree)
        stored = ir.kernel_from_json(json.loads(json.dumps(ir.kernel_to_json(simple))))
        assert ir.format_kernel(stored, lines=True) == ir.format_kernel(simple, lines=True)
        for kernel in (tree, stored):
            ir.verify(kernel)
            assert sum(isinstance(s, ir.Store) for s in ir.walk(kernel.body)) <= len(sources)
            for _ in range(3):
                choices = [rng.randrange(100) for _ in range(STEPS)]
                assert interpret(kernel, choices) == expected(edges, sources, choices), seed


def outline(edges):
    """The tree's shape, with each block shown as its number."""
    condition = ir.Temp(ir.BOOL)
    blocks = [ir.BasicBlock(k, (ir.Print(str(k), (), HERE),)) for k in range(len(edges))]
    for block, targets in zip(blocks, edges, strict=True):
        following = [blocks[target] for target in targets]
        if following:
            last = ir.Branch if len(following) == 2 else ir.Jump
            block.terminator = last(*[condition] * (len(following) - 1), *following, HERE)

    def show(body):
        return " ".join(
            s.message
            if isinstance(s, ir.Print)
            else type(s).__name__.lower() + "".join(f"({show(b)})" for b in ir.bodies(s))
            for s in body
        )

    return show(ir.structurise(blocks[0], HERE))


@pytest.mark.parametrize(
    ("edges", "shape"),
    [
        ([[1, 2], [3], [3], []], "0 if(1)(2) 3"),
        ([[1, 3], [2, 3], [3], []], "0 if(1 if(2)())() 3"),
        ([[1], [2, 3], [1], []], "0 loop(1 if()(break) 2) 3"),
        ([[1], [2, 5], [3, 4], [5], [1], []], "0 loop(1 if()(break) 2 if(3 break)() 4) 5"),
    ],
    ids=["if-else", "and", "while", "break"],
)
def test_threads_reconverge_where_the_source_says(edges, shape):
    assert outline(edges) == shape


def test_a_long_run_of_branches_does_not_nest():
    diamonds = [t for k in range(0, 6000, 3) for t in ([k + 1, k + 2], [k + 3], [k + 3])]
    assert outline([*diamonds, []]).count("if(") == 2000
