"""Prints a kernel as C, and compiles that with `cc`, which stands for a vendor's compiler."""

import re
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from gpubuild.plugin import Artifact, Backend, Context, Option, ToolMissing, hookimpl, ir

# T is the first operand's type, U its unsigned twin and R the result's. Whatever is not here is a
# function of <tgmath.h> with the same name.
INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^"}
INFIX |= {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
OPERATIONS = {name: f"{{0}} {sign} {{1}}" for name, sign in INFIX.items()} | {
    "flat_index": "{0} * {1} + {2}",
    "neg": "-{0}",
    "abs": "{0} <= 0 ? 0 - {0} : {0}",
    "not": "{0} ^ ({T})-1",
    "quot": "{1} ? (__int128){0} / {1} : 0",
    "rem": "{1} ? (__int128){0} % {1} : 0",
    "mul_high": "(__int128){0} * {1} >> {bits}",
    "min": "{0} < {1} || {1} != {1} ? {0} : {1}",
    "max": "{0} > {1} || {1} != {1} ? {0} : {1}",
    "shl": "({U}){0} << ({1} & ({bits} - 1))",
    "shr": "{0} >> ({1} & ({bits} - 1))",
    "popcount": "__builtin_popcountll(({U}){0})",
    "clz": "{0} ? __builtin_clzll(({U}){0}) - (64 - {bits}) : {bits}",
    "ctz": "{0} ? __builtin_ctzll({0}) : {bits}",
    "reverse_bits": "({{ {U} r = 0; for (int k = 0; k < {bits}; k++) r += r + ({0}>>k & 1); r; }})",
    "select": "{0} ? {1} : {2}",
    "convert": "{0}",
    "saturate": "{0} != {0} ? 0 : {0} <= {low} ? {low} : {0} >= {high} ? {high} : ({R}){0}",
    "bitcast": "(union {{ {T} from; {R} to; }}){{ {0} }}.to",
    "rsqrt": "1 / sqrt({0})",
    "lane": "((thread_idx.z * block_dim.y + thread_idx.y) * block_dim.x + thread_idx.x) % 32",
}
TYPES = {s: f"{'u' * (not s.is_signed)}int{s.bits}_t" for s in ir.Scalar if s.is_integer}
TYPES |= {ir.BOOL: "_Bool", ir.F32: "float", ir.F64: "double"}

PROGRAM = """#include <stdint.h>
#include <tgmath.h>
typedef struct {{ int x, y, z; }} dim3;
typedef struct {{ {fields} }} arguments;
static void thread(arguments a, dim3 grid_dim, dim3 block_dim, dim3 block_idx, dim3 thread_idx) {{
{body}
}}
#define AXIS(i, n, axis) for (i.axis = 0; i.axis < n.axis; i.axis++)
#define EACH(i, n) AXIS(i, n, z) AXIS(i, n, y) AXIS(i, n, x)
void launch(const arguments *a, const dim3 shape[2]) {{
    dim3 b, t;
    EACH(b, shape[0]) EACH(t, shape[1]) thread(*a, shape[0], shape[1], b, t);
}}
"""


class Printer:
    def __init__(self, kernel: ir.Kernel) -> None:
        self.names: dict[object, str] = {slot: f"a.v{k}" for k, slot in enumerate(kernel.slots)}
        fields = " ".join(f"{self.type(slot)} v{k};" for k, slot in enumerate(kernel.slots))
        variables = "".join(f"{self.declare(v)} = 0;\n" for v in ir.variables(kernel.body))
        self.text = PROGRAM.format(fields=fields, body=variables + self.body(kernel.body))

    def type(self, value: ir.Value | ir.Variable) -> str:
        return "char *" if isinstance(value.type, ir.Pointer) else TYPES[value.type]

    def declare(self, value: ir.Temp | ir.Variable) -> str:
        return f"{self.type(value)} {self.name(value)}"

    def name(self, thing: ir.Value | ir.Variable | ir.Label) -> str:
        if not isinstance(thing, ir.Const):
            return self.names.setdefault(thing, f"v{len(self.names)}")
        text = float(thing.value).hex() if thing.type.is_float else f"{thing.value % 2**64}ull"
        return f"(({self.type(thing)}){text.replace('inf', 'INFINITY').replace('nan', 'NAN')})"

    def memory(self, at: ir.Address, value: ir.Value) -> str:
        step = f"(int64_t){self.name(at.index)} * {ir.pointer_type(at.base).element.size}"
        stored = "uint8_t" if value.type is ir.BOOL else self.type(value)
        return f"*(volatile {stored} *)({self.name(at.base)} + {step} + {at.offset})"

    def apply(self, operation: str, operands: tuple[ir.Value, ...], result: ir.Temp) -> str:
        if not operands:
            return OPERATIONS.get(operation, operation)  # Such as thread_idx.x.
        texts, T, R = [*map(self.name, operands)], *map(ir.scalar_type, (operands[0], result))
        fields = {"T": TYPES[T], "U": f"uint{T.bits}_t", "R": TYPES[R], "bits": T.bits}
        if operation == "convert" and T.is_float and R.is_integer:
            operation = "saturate"
            fields["low"], fields["high"] = (
                self.name(ir.const(R, n)) for n in (R.minimum, R.maximum)
            )
        form = OPERATIONS.get(operation.removesuffix("_nowrap"))
        return form.format(*texts, **fields) if form else f"{operation}({', '.join(texts)})"

    def body(self, body: ir.Body) -> str:
        return "{\n" + "".join(f"{self.statement(statement)};\n" for statement in body) + "}"

    def statement(self, statement: ir.Statement) -> str:
        name = self.name
        match statement:
            case ir.Apply(ir.Temp() as result, operation, operands):
                return f"{self.declare(result)} = {self.apply(operation, operands, result)}"
            case ir.Read(result, variable):
                return f"{self.declare(result)} = {name(variable)}"
            case ir.Write(variable, value):
                return f"{name(variable)} = {name(value)}"
            case ir.Load(result, address):
                return f"{self.declare(result)} = {self.memory(address, result)}"
            case ir.Store(address, value):
                return f"{self.memory(address, value)} = {name(value)}"
            case ir.If(condition, then, otherwise):
                return f"if ({name(condition)}) {self.body(then)} else {self.body(otherwise)}"
            case ir.Block(label, body):
                return f"{self.body(body)} after_{name(label)}:"
            case ir.Loop(label, body):
                return f"{name(label)}: for (;;) {self.body(body)} after_{name(label)}:"
            case ir.Break(label):
                return f"goto after_{name(label)}"
            case ir.Continue(label):
                return f"goto {name(label)}"
            case ir.Return():
                return "return"
        raise AssertionError(f"the host should have refused {statement}")


class SerialBackend(Backend):
    name = "serial"
    interface_version = 1
    options = (Option("compiler", "cc", "The C compiler: GCC or Clang."),)
    # To add one, teach the printer what it allows. The conformance suite then tests that too.
    capabilities = frozenset(
        ir.Capability[each] for each in ("F64", "INT64", "NARROW_INTEGERS", "RECORDS", "MATHS")
    )
    runs_on_gpu = False

    def version(self, context: Context) -> str:
        try:
            return subprocess.check_output([context.options["compiler"], "--version"], text=True)
        except OSError:
            raise ToolMissing(f"install a C compiler as {context.options['compiler']}") from None

    def compile(self, kernel: ir.Kernel, context: Context) -> list[Artifact]:
        flags = (
            "-O1 -fwrapv -ffp-contract=off -fno-strict-aliasing -shared -fPIC -o k.so -x c - -lm"
        )
        with tempfile.TemporaryDirectory() as folder:
            command = [context.options["compiler"], *flags.split()]
            subprocess.run(command, input=Printer(kernel).text, text=True, cwd=folder, check=True)
            data = Path(folder, "k.so").read_bytes()
        platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
        return [Artifact("so", platform, data, symbol="launch", platform=platform)]

    def show(self, kernel: ir.Kernel, form: str, context: Context) -> str | None:
        return Printer(kernel).text if form == "c" else None


@hookimpl
def gpubuild_backends() -> list[Backend]:
    return [SerialBackend()]
