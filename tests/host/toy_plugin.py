"""A frontend, a backend and a pass that are quick, and that misbehave when a kernel asks them to.

A line of a `.toy` file is `name value`: a kernel that stores that value. `use FILE` adds the number
in another file to the values below it. Each call is logged in the file that TOY_LOG names.
"""

import os
import signal
import time
from dataclasses import replace

from gpubuild import ir
from gpubuild.plugin import (
    Artifact,
    Backend,
    Diagnostic,
    Frontend,
    Option,
    Pass,
    SourceError,
    ToolMissing,
    Translation,
    hookimpl,
)


def log(*words):
    with open(os.environ["TOY_LOG"], "a") as file:
        print(*words, file=file)


def misbehave(step, name):
    if name == f"{step}_raises":
        raise KeyError("oops")
    if name == f"{step}_crashes":
        os.write(2, b"LLVM ERROR: out of luck\n")
        os.kill(os.getpid(), signal.SIGABRT)
    if name == f"{step}_exits":
        os._exit(3)
    if name == f"{step}_lacks_tool":
        raise ToolMissing("toyc is missing: install toy[tools]")
    if name == f"{step}_hangs":
        log("pid", os.getpid())
        time.sleep(600)
    if name == f"{step}_waits":
        log("waiting")
        while not os.path.exists(os.environ["TOY_LOG"] + ".go"):
            time.sleep(0.01)


def make_kernel(name, value, place):
    out = ir.array_parameter("out", ir.F64 if name == "wide" else ir.F32, 1)
    builder = ir.Builder(place)
    first = ir.Address(out.slots[0], ir.const(ir.I32, 0))
    if name == "invalid":
        builder.emit(ir.Store(first, ir.Temp(ir.F32, "undefined"), place))
    elif name == "big_shared":
        tile = ir.Allocation("tile", ir.Pointer(ir.F32, ir.Space.SHARED), 20_000)
        builder.store(ir.Address(tile, builder.global_idx("x")), value)
        builder.store(first, builder.load(ir.Address(tile, ir.const(ir.I32, 1))))
    else:
        builder.store(first, value)
    return ir.Kernel(name, (out,), builder.finish(), place, origin={"line": place.line})


class ToyFrontend(Frontend):
    """Reads .toy files."""

    name = "toy"
    interface_version = 0
    options = (Option("kernels", (), "The kernels to build."),)

    def claims(self, path, context):
        return path.suffix == ".toy"

    def close(self, context):
        log("close")

    def translate(self, unit, context):
        (path,) = unit.files
        log("translate", path.name)
        kernels, diagnostics, inputs, generated, offset = [], [], [], {}, 0.0
        for number, line in enumerate(path.read_text().splitlines(), 1):
            place = ir.Location(context.relative(path), number, 1)
            match line.split():
                case ["use", other]:
                    inputs.append(path.parent / other)
                    offset += float(inputs[-1].read_text()) if inputs[-1].exists() else 0
                case ["error" | "warning" as severity, *words]:
                    diagnostics.append(Diagnostic(severity, " ".join(words), place))
                case ["generate", name, text]:
                    generated[name] = text
                case [name, value] if name in (context.options["kernels"] or [name]):
                    misbehave("translate", name)
                    kernels.append(make_kernel(name, float(value) + offset, place))
        return Translation(tuple(kernels), tuple(diagnostics), tuple(inputs), generated)


class Listing(Backend):
    """Writes the stored values as text."""

    name = "listing"
    interface_version = 0
    capabilities = frozenset(ir.Capability)
    options = (Option("style", "plain", "How it looks.", ("plain", "fancy")),)

    def version(self, context):
        return os.environ.get("TOY_VERSION", "")

    def compile(self, kernel, context):
        log("compile", self.name, kernel.name)
        misbehave("compile", kernel.name)
        if kernel.name == "refused":
            raise SourceError("this one is refused")
        stores = (s.value for s in ir.walk(kernel.body) if isinstance(s, ir.Store))
        values = [value.value for value in stores if isinstance(value, ir.Const)]
        text = f"{kernel.name} {values} {'draft' if context.draft else 'full'}"
        return [Artifact("txt", "any", text.encode(), "entry")]


class Narrow(Listing):
    """Has no f64, writes native code, and puts line numbers in it."""

    name = "narrow"
    capabilities = frozenset(ir.Capability) - {ir.Capability.F64}
    embeds_lines = True

    def compile(self, kernel, context):
        log("compile", self.name, kernel.name)
        return [Artifact("line", "any", b"%d" % kernel.location.line, "entry", "toy_platform")]

    def relocate(self, kernel, artifacts, moves, context):
        log("relocate", kernel.name)
        lines = {old.line: new.line for old, new in moves.items()}
        return [replace(a, data=b"%d" % lines[int(a.data)]) for a in artifacts]


class Doubling(Pass):
    """Doubles every stored constant."""

    name = "doubling"
    interface_version = 0

    def run(self, kernel, context):
        def double(store):
            if kernel.name == "spoilt":
                return [replace(store, value=ir.Temp(ir.F32))]
            return [replace(store, value=ir.const(store.value.type, 2 * store.value.value))]

        return replace(kernel, body=ir.rewrite(kernel.body, double))


@hookimpl
def gpubuild_frontends():
    return [ToyFrontend()]


@hookimpl
def gpubuild_backends():
    return [Listing(), Narrow()]


@hookimpl
def gpubuild_passes():
    return [Doubling()]
