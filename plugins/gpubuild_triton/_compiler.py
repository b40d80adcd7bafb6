"""Drives Triton's compiler, in two halves: from a function to Triton's IR, and from that to cubins.

`triton.compile` does both at once, and keys its cache on source text, which misses a constant that
is read from another module. The IR misses nothing, and holds no paths or line numbers.
"""

from __future__ import annotations

import contextlib
import io
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from triton import knobs
from triton._C.libtriton import ir as mlir
from triton.backends.compiler import GPUTarget, Language
from triton.backends.nvidia.compiler import CUDABackend, get_ptxas
from triton.compiler import ASTSource
from triton.runtime.errors import PTXASError

from gpubuild.plugin import Artifact, SourceError

_FIRST_SPECIFIC = 90
"""From this architecture on, Triton's code is for one GPU alone, as "sm_90a" says."""
_TENSOR_MEMORY_COLUMNS = 512


def _backend(architecture: int, options: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    backend = CUDABackend(GPUTarget("cuda", architecture, 32))
    context = mlir.context()
    mlir.load_dialects(context)
    backend.load_dialects(context)
    return backend, backend.parse_options(dict(options)), context


def triton_ir(
    function: Any,
    types: Mapping[str, str],
    constants: Mapping[str, Any],
    options: Mapping[str, Any],
    architecture: int,
) -> str:
    """A `JITFunction`'s IR, with its calls inlined. Raises whatever Triton does."""
    backend, parsed, context = _backend(architecture, options)
    signature = {n: "constexpr" if n in constants else types[n] for n in function.arg_names}
    generators, modules = backend.get_codegen_implementation(parsed), backend.get_module_map()
    source = ASTSource(function, signature, dict(constants))
    module = source.make_ir(backend.target, parsed, generators, modules, context)
    return str(backend.make_ttir(module, {}, parsed, architecture).str_nodebug())


def artifacts(recipe: Mapping[str, Any]) -> list[Artifact]:
    """For each architecture that can take them, its versions in order, the general one last."""
    made: list[Artifact] = []
    portable: list[Artifact] = []
    failures = []
    for architecture, versions in recipe["versions"]:
        cubins, texts, assumed = list[Artifact](), list[Artifact](), versions[0]
        for version in versions:
            try:
                cubin, ptx = _version(recipe, architecture, version)
            except (PTXASError, RuntimeError) as error:
                if "guard" in version["details"]:
                    continue
                failures.append(f"for sm_{architecture}: {_reason(error)}")
                break
            # A version whose extra assumptions change no instruction is not worth its guard.
            if cubins and cubins[-1].data == cubin.data and _follows(assumed, version):
                del cubins[-1], texts[-1]
            cubins.append(cubin)
            texts.append(ptx)
            assumed = version
        else:
            made += cubins
            portable = texts if architecture < _FIRST_SPECIFIC else portable
    if not made and not recipe["is_optional"]:
        raise SourceError(f"Triton cannot compile this kernel {failures[-1]}")
    # The newest PTX that later GPUs can run serves those that have no cubin.
    return made + portable


def _follows(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    """Whether the second version's guard holds whenever the first's does."""
    return first["slots"] == second["slots"] and set(first["aligned"]) >= set(second["aligned"])


def _reason(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if re.search(r"ptxas .*(error|fatal) ", line)]
    return re.sub(r"\S+\.ptx, ", "", lines[0]) if lines else str(error).strip()


def _version(
    recipe: Mapping[str, Any], architecture: int, version: Mapping[str, Any]
) -> tuple[Artifact, Artifact]:
    backend, options, context = _backend(architecture, recipe["options"])
    with tempfile.TemporaryDirectory(prefix="gpubuild-") as folder:
        Path(folder, "kernel.ttir").write_text(recipe["texts"][version["text"]], "utf-8")
        module = mlir.parse_mlir_module(str(Path(folder, "kernel.ttir")), context)
    module.context = context
    entry = module.get_function(module.get_entry_func_name())
    for position in version["aligned"]:
        entry.set_arg_attr(position, "tt.divisibility", 16)
    stages: dict[str, Any] = {}
    backend.add_stages(stages, options, Language.TRITON)
    facts, report = {**vars(options), "target": backend.target}, io.StringIO()
    with knobs.compilation.scope(), knobs.nvidia.scope(), contextlib.redirect_stdout(report):
        knobs.compilation.disable_line_info = knobs.nvidia.dump_ptxas_log = True
        for stage in ("ttgir", "llir", "ptx"):
            module = stages[stage](module, facts)
        cubin = stages["cubin"](module, facts)
    if (facts["tmem_size"] or 0) > _TENSOR_MEMORY_COLUMNS:
        raise RuntimeError(f"it needs {facts['tmem_size']} columns of tensor memory")
    scratch = facts["global_scratch_size"] or 0
    needs = {
        "threads": 32 * facts["num_warps"],
        "dynamic_shared_bytes": facts["shared"],
        "cluster": options.num_ctas * (options.num_ctas > 1),
        "cooperative": options.launch_cooperative_grid,
        "dependent_launch": options.launch_pdl,
        "scratch_bytes": scratch,
    }
    details = {
        **version["details"],
        **{key: value for key, value in needs.items() if value},
        # Triton adds two pointers: to its scratch memory, and to its profiler's.
        "arguments": [*version["slots"], "scratch" if scratch else None, None],
        "cuda": get_ptxas(architecture).version,
        "shared_bytes": facts["shared"],
    }
    patterns = {"registers": r"Used (\d+) registers", "spills": r"(\d+) bytes spill stores"}
    used = {k: int(n[-1]) for k, p in patterns.items() if (n := re.findall(p, report.getvalue()))}
    target = f"sm_{architecture}" + "a" * (architecture >= _FIRST_SPECIFIC)
    return (
        Artifact("cubin", target, cubin, facts["name"], details=details | used),
        Artifact("ptx", target, module.encode(), facts["name"], details=details),
    )
