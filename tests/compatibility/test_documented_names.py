"""The names, flags and settings that the released manual shows are still there.

A call is written as the manual has it: with the keywords that it names, and `_` by position.
"""

import ast
import importlib
import inspect
import operator
import re
import shlex
from pathlib import Path

import pytest

import gpubuild as gb
from gpubuild._cli.arguments import parser
from gpubuild._host.plugins.registry import installed
from gpubuild._host.settings import SETTINGS

ROOT = Path(__file__).parents[2]

NAMES = {
    "gpubuild": """
        i8 i16 i32 i64 u8 u16 u32 u64 f16 f32 f64 Array Array2D Array3D Array4D
        dtype(_) local(_,_) shared(_) shared(_,_)
        kernel(_) kernel(exact=_,index=_,block=_) forall(_) forall(_,_,_)
        thread_idx block_idx block_dim grid_dim global_idx global_dim lane() WARP_SIZE
        barrier() block_sum(_) fence() fence_system() shuffle(_,_) shuffle_up(_,_)
        shuffle_down(_,_) shuffle_xor(_,_) ballot(_) warp_any(_) warp_all(_) warp_sum(_)
        block_reduce(_,_) block_scan(_,_) warp_reduce(_,_) warp_scan(_,_)
        atomic_add(_,_,_) atomic_min(_,_,_) atomic_max(_,_,_) atomic_and(_,_,_) atomic_or(_,_,_)
        atomic_xor(_,_,_) atomic_exchange(_,_,_) atomic_cas(_,_,_,_)
        rsqrt(_) fma(_,_,_) popcount(_) clz(_) bitcast(_,_) random_bits(_,_,draw=_)
        random_uniform(_,_,draw=_,kind=_) random_normal(_,_,draw=_,kind=_)
        load(_) device(_) devices() auto_reload()
        Error ArgumentError LaunchError KernelError ArtifactError CompileError
        Kernel.over(_,_) Kernel.over(_,_,_,_,stream=_,shared_bytes=_) Kernel.parameters
        Kernel.variants Kernel.variable(_,_,device=_)
        Device.description Device.synchronize(_) Device.to_device(_,_) Device.empty(_,_,_)
        Device.zeros(_,_,_) Device.pinned(_,_,_) Device.unified(_,_,_) Device.stream(_)
        Device.event(_,_) Device.record(_)
        DeviceArray.to_numpy(_) DeviceArray.copy_from(_,_) DeviceArray.fill(_,_) DeviceArray.T
        DeviceArray.reshape(_,_,_) DeviceArray.host_view(_)
        Stream.synchronize(_) Stream.wait(_,_) Event.record(_,_) Event.synchronize(_) Event.done
        Event.seconds_since(_,_) CommandList.run(_) CommandList.run(_,_)
    """,
    "gpubuild.plugin": """
        ir hookimpl INTERFACE_VERSION Context.relative(_,_) Diagnostic SourceError ToolMissing
        Option(_,_,_,choices=_) Translation(inputs=_) Artifact(_,_,_,symbol=_,platform=_,details=_)
        Plugin.options Plugin.version(_,_) Plugin.prepare Plugin.close Plugin.tools(_,_)
        Frontend.claims(_,_,_) Frontend.units Frontend.translate Pass.run(_,_,_)
        Backend.runs_on_gpu Backend.compile Backend.show Backend.choices
        Backend.compile_choice
    """,
    "gpubuild.ir": """
        Kernel Statement Location BasicBlock Capability OPERATIONS Apply Const Store If const(_,_)
        Builder(_) Builder.global_idx(_,_) Builder.when(_,_) Builder.apply(_,_,_,_)
        Builder.return_(_) Builder.load(_,_) Builder.store(_,_,_) Builder.element(_,_,_)
        Builder.forall structurise rewrite(_,_) walk(_) is_pure accesses is_ordered escapes
        shared_layout analyse_uniformity split_variables pointer_roots written_parameters
    """,
    "gpubuild.testing": "from_ir(_)",
    "gpubuild.testing.conformance": "",
    "gpubuild_runtime.driver": """
        NoDevice Dim3 Launch Driver.processors(_) Processor.load Processor.allocate Processor.free
        Processor.upload Processor.download Processor.limits Executable.bind(_,_,_,_)
        Executable.sized_slots
    """,
    "gpubuild_maths": "expand FUNCTIONS",
    "gpubuild_llvm": "Arithmetic",
    "gpubuild_clike": "",
}
COMMANDS = """
    build DIR --json
    watch DIR --json --run CMD --poll
    compile A B -o OUT --backend X --backend Y --kernel K --kernel L --json
    compile A -o OUT --msbuild
    inspect TARGET KERNEL --show ptx --backend X --json
    tune DIR --run CMD --kernel K --kernel L
    plugins
    doctor
    init DIR --csharp
    clean DIR --cache
"""
KEYS = """
    backends optional-backends passes checked include exclude warnings timeout
    cpu.platform cpu.instruction_sets cpu.optimise msil.kernels msil.configuration wgsl.fast-floats
    cuda.include-dirs cuda.defines cuda.instantiate cuda.exclude cuda.exact
    nvvm.architectures nvvm.optimise nvvm.variants nvvm.toolkit
"""
VARIABLES = "CACHE CACHE_MB CHECKED DEVICE JIT NUM_THREADS RELOAD TRACEBACK"


@pytest.mark.parametrize("module", NAMES)
def test_names_and_calls(module):
    imported = importlib.import_module(module)
    for text in NAMES[module].split():
        path, _, arguments = text.partition("(")
        value = operator.attrgetter(path)(imported)
        if arguments:
            call = ast.parse(text, mode="eval").body
            inspect.signature(value).bind(*call.args, **{k.arg: k.value for k in call.keywords})


def test_attributes_of_objects(cpu):
    @gb.kernel
    def nothing() -> None:
        pass

    assert (cpu.name, cpu.kind) == ("cpu", "cpu")
    assert hasattr(cpu.stream(), "handle")
    assert inspect.isfunction(nothing.function)


def test_commands_and_flags():
    for line in COMMANDS.strip().splitlines():
        words = shlex.split(line)
        assert parser().parse_args(words).command == words[0]


def test_settings():
    known = {setting.name for setting in SETTINGS}
    for name, each in installed().usable.items():
        known |= {f"{name}.{option.name}" for option in each.plugin.options}
    assert set(KEYS.split()) - known == set()


def test_environment_variables_are_still_read():
    files = (path for folder in ("gpubuild", "runtime") for path in (ROOT / folder).rglob("*.py"))
    read = {name for f in files for name in re.findall(r'"GPUBUILD_(\w+)"', f.read_text("utf-8"))}
    assert set(VARIABLES.split()) - read == set()
