"""Prints, as JSON, what this Python makes of the suite's kernels, for test_versions.py."""

import json
import sys
from collections import Counter
from pathlib import Path
from types import CodeType

ROOT = Path(__file__).parents[2]
sys.path[:0] = [str(ROOT / "tests"), str(ROOT)]

from benchmarks.suite import kernels as benchmarks  # noqa: E402
from gpubuild import ir  # noqa: E402
from gpubuild.plugin.python import held_kernels  # noqa: E402
from gpubuild_python._bytecode import flow  # noqa: E402
from python_frontend import generated, test_arithmetic, test_threads  # noqa: E402
from python_frontend.translating import diagnostics_of, load, translate  # noqa: E402


def outline(body):
    """The barriers and warp operations, inside the loops that hold them."""
    items = []
    for statement in body:
        inner = [item for part in ir.bodies(statement) for item in outline(part)]
        if isinstance(statement, ir.Loop | ir.Forall):
            items.append(str(inner))
        elif isinstance(statement, ir.Apply):
            if ir.OPERATIONS[statement.operation].effect is not ir.Effect.PURE:
                items.append(f"{statement.operation} on line {statement.location.line}")
        else:
            items += inner
    return sorted(items)


def calls(regions):
    for region in regions:
        if isinstance(region, flow.Loop):
            yield from calls([region.header, *region.body])
        else:
            yield from ((i.span, i.pops) for i in region.instructions if i.operation == "call")


def copied_calls(code):
    """The calls that stand more than once in any function that a kernel could be made of."""
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from copied_calls(inner)
            if not inner.co_exceptiontable:
                counts = Counter(calls(flow.analyse(inner, [])))
                yield from (
                    f"{inner.co_filename}:{s.line}" for (s, _), n in counts.items() if n > 1
                )


def survey(folder):
    from gpubuild.testing.conformance import _blocks, _control, _memory, _warps

    programs = load(folder / "programs.py", generated.module(range(12), "gb.barrier()"))
    modules = (
        benchmarks,
        _blocks,
        _control,
        _memory,
        _warps,
        test_arithmetic,
        test_threads,
        programs,
    )
    kernels = {name: kernel for module in modules for name, kernel in held_kernels(module).items()}
    result = {
        name: [outline(variant.body) for variant in translate(kernel).kernels]
        for name, kernel in kernels.items()
    }
    for name in ("arrays", "calls", "numbers", "signatures", "statements"):
        text = (Path(__file__).parent / f"mistakes/{name}.source").read_text("utf-8")
        found = diagnostics_of(load(folder / f"{name}.py", text), folder)
        result[name] = sorted(f"{d.location}:{d.location.column}: {d.message}" for d in found)
    sources = [*ROOT.glob("tests/**/*.py"), *ROOT.glob("gpubuild/testing/**/*.py")]
    result["copied calls"] = [
        place
        for path in sorted(sources)
        if b"gb.kernel" in (data := path.read_bytes()) or path.parent.name == "python_frontend"
        for place in copied_calls(compile(data, path.name, "exec"))
    ]
    return result


if __name__ == "__main__":
    print(json.dumps(survey(Path(sys.argv[1]))))
