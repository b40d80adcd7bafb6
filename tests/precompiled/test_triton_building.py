"""Building Triton kernels with no GPU: artifacts, rebuilds, errors, and `gpubuild tune`."""

import json
import os
import re
import subprocess
import sys
import tomllib

import pytest

import gpubuild_triton
from precompiled.conftest import PRELUDE

pytestmark = pytest.mark.long

HEAD = "import gpubuild.triton\nimport triton\nimport triton.language as tl\n"
HELPER = HEAD + "OFFSET = tl.constexpr(1)\n@triton.jit\ndef scaled(x):\n    return x * 3\n"
KERNELS = f"""{HEAD}
import torch_that_is_missing
from . import helpers

@gpubuild.triton.ship(x="*i32")
@triton.jit
def caller(x):
    tl.store(x, helpers.scaled(tl.load(x)) + helpers.OFFSET)
    alone(x + 1)

@gpubuild.triton.ship(x="*i32")
@triton.jit
def alone(x):
    tl.store(x, 77)
"""


def kernel(declared, body="tl.store(x, 1)", parameters="x", between=""):
    decorators = f"@gpubuild.triton.ship({declared})\n{between}@triton.jit\n"
    return {"k.py": f"{HEAD}{decorators}def k({parameters}):\n    {body}\n"}


def manifest(folder):
    kernels = json.loads((folder / "_gpubuild/manifest.json").read_text())["kernels"]
    return {each["name"].rpartition(".")[2]: each["variants"] for each in kernels}


def test_the_five_kernels_have_the_code_that_they_should(site):
    folder = site("nvidia_only") / "nvidia_only"
    built = manifest(folder)
    counts = {"axpy": 2, "softmax": 2, "layer_norm": 2, "matmul": 2, "attention": 1}
    for name, count in counts.items():
        assert len(built[name]) == count
        for variant in built[name]:
            written = [p["name"] for p in variant["parameters"] if p["written"]]
            assert written == ["c" if name == "matmul" else "out"]
            *special, general = variant["stages"][0]["code"]["nvvm"]
            assert special and all("guard" in file["details"] for file in special)
            assert "guard" not in general["details"]
            for file in (*special, general):
                code = (folder / "_gpubuild" / file["file"]).read_bytes()
                assert (code[:4], file["target"]) == (b"\x7fELF", "sm_90a")
                assert b"/tmp" not in code and b"nvidia_only" not in code


OWN_CODE = """
import os
os.environ["TRITON_CACHE_DIR"] = os.environ["GPUBUILD_CACHE"]
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature
from cubins import section
from nvidia_only.kernels import *

class Tensor:
    "Enough of PyTorch's for Triton to choose its specialisation."
    def __init__(self, array):
        self.dtype, self.data_ptr = array.dtype.name, lambda: address(array)

def compare(kernel, *given, **named):
    kernel[(1,)](*given, **named)
    named |= kernel.best_config.all_kwargs() if kernel is matmul else {}
    named |= {"BLOCK": 4096} if kernel is softmax else {}
    function, target = kernel.layers[-1], GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    bind = create_function_from_signature(function.signature, function.params, backend)
    tensors = [Tensor(each) if isinstance(each, gb.DeviceArray) else each for each in given]
    options, *source = function._pack_args(backend, named, *bind(*tensors, **named))
    theirs = triton.compile(ASTSource(function, *source), target, vars(options))
    ours, text = launches[-1], f".text.{theirs.name}"
    assert section(ours.image, text) == section(theirs.kernel, text), kernel
    assert ours.threads == 32 * theirs.metadata.num_warps
    assert ours.shared_bytes == theirs.metadata.shared

f, h = gpu.zeros(16, np.float32), gpu.zeros(16, np.float16)
compare(axpy, f, f, f, 0.3, 1 << 26, BLOCK=1024)
compare(axpy, f, f, f, 0.3, 1001, BLOCK=1024)
compare(softmax, f, f, 4096, 4096, num_warps=8)
compare(softmax, f, f, 4096, 4001, num_warps=8)
compare(softmax, f, f, 4001, 4001, num_warps=8)
compare(layer_norm, h, h, h, h, 4096, 1e-5, BLOCK=4096, num_warps=8)
compare(matmul, h, h, h, 4096, 4096, 4096, 4096, 1, 4096, 1, 4096, 1)
compare(matmul, h, h, h, 4001, 4096, 4096, 4096, 1, 1, 4096, 4096, 1)
compare(attention, h, h, h, h, 0.125, 4096, 4096 * 64, 64, 1, D=64, BM=64, BN=64, CAUSAL=True)
"""


def test_a_launch_runs_the_very_instructions_that_triton_would(site, run):
    run(site("nvidia_only"), OWN_CODE, PRELUDE.replace('sys.modules["triton"] = None', ""))


def test_the_aligned_version_alone_loads_vectors(site):
    folder = site("corners") / "corners"
    files = manifest(folder)["widen"][1]["stages"][0]["code"]["nvvm"]
    texts = [(folder / "_gpubuild" / f["file"]).read_text() for f in files if f["format"] == "ptx"]
    assert ["ld.global.v4" in text for text in texts] == [True, False, False]


def test_an_edit_rebuilds_the_callers_alone_and_to_the_same_bytes(checkout, monkeypatch, tmp_path):
    def ptx():
        [file] = (checkout.root / "src/pkg/_gpubuild").glob("*caller*.ptx")
        return file.read_text()

    files = {"helpers.py": HELPER, "kernels.py": KERNELS}
    result = checkout(files, '["nvvm", "cpu"]')
    assert result.ok, result.render()
    assert {backend for _, backend in result.omitted} == {"cpu"}
    first = {path.name for path in result.files}
    assert re.search(r"mad.*, 3, 1;", ptx())
    files["helpers.py"] = HELPER.replace("* 3", "* 5").replace("(1)", "(9)")
    files["kernels.py"] = "# They have moved.\n" + KERNELS
    assert checkout(files).compiled == ("pkg.kernels.caller",)
    assert re.search(r"mad.*, 5, 9;", ptx())
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path / "other cache"))
    assert {p.name for p in checkout({"helpers.py": HELPER}).files} == first


def test_all_mistakes_are_reported_at_their_lines(checkout):
    source = f"""{HEAD}
ship = gpubuild.triton.ship
@triton.jit
def helper(x):
    return x + tl.arange(0, 3)
@ship(x="*i32")
@triton.jit
def calls(x):
    tl.store(helper(x), 1)
@ship(x="*fp33")
@triton.jit
def unknown_type(x): pass
@ship(x="*i32")
@triton.jit
def no_values(x, N: tl.constexpr): pass
@ship(x="*i32", z="i32")
@triton.jit
def no_such(x): pass
@ship()
@triton.jit
def no_type(x): pass
@ship(N=range(99), M=range(99))
@triton.jit
def too_many(N: tl.constexpr, M: tl.constexpr): pass
@triton.heuristics({{"N": len}})
@ship(N=1)
@triton.jit
def below(N: tl.constexpr): pass
@ship(a="*fp16|*bf16", b="*fp16|*bf16")
@triton.jit
def mixed(a, b):
    tl.static_assert(a.dtype == b.dtype, "they differ")
"""
    found = {d.location.line: d for d in checkout({"k.py": source}).diagnostics}
    expected = {
        8: "power of 2",
        13: "cannot have the type '*fp33'",
        16: "N is a constexpr",
        19: "no parameter 'z'",
        22: "must give the type of x",
        25: "9,801 combinations",
        28: "under another",
        35: "they differ",
    }
    assert sorted(found) == list(expected), found
    assert all(text in found[line].message for line, text in expected.items()), found
    assert [line for line, each in found.items() if each.severity == "warning"] == [35]
    assert found[8].location.caller.line == 12


def test_triton_is_needed_only_for_the_nvvm_backend(checkout, monkeypatch):
    monkeypatch.setattr(gpubuild_triton, "_release", lambda: "3.2.0")
    [error] = checkout(kernel('x="*i32"')).diagnostics
    assert "Triton 3.2.0 is installed: install gpubuild[triton]" in error.message
    assert checkout(kernel('x="*i32"'), '["cpu"]').omitted == (("pkg.k.k", "cpu"),)


def test_a_draft_is_for_one_gpu_and_a_running_program_reloads_it(checkout, run):
    source = kernel('x="*i32", num_warps=[1, 2]')
    checkout(source)
    program = f"""
    from pathlib import Path
    import subprocess
    from pkg.k import k
    gb.auto_reload()
    k[(1,)](np.zeros(1, np.int32), num_warps=2)
    Path(sys.modules["pkg.k"].__file__).write_text({source["k.py"].replace("[1, 2]", "8")!r})
    command = [sys.executable, "-c", {DRAFT!r}, {str(checkout.root)!r}]
    subprocess.run(command, check=True, capture_output=True)
    k[(1,)](np.zeros(1, np.int32), num_warps=8)
    found = [(each.code, each.threads) for each in launches]
    assert found == [("cubin sm_80", 64), ("cubin sm_89", 256)]
    """
    run(checkout.root / "src", program, PRELUDE.replace('sys.modules["triton"] = None', ""), sm=89)


DRAFT = """
import sys
from gpubuild._host.build import project
work = project.begin(sys.argv[1], draft=True)
work.claim(), work.translate()
assert project.finish(work).ok
"""
TUNED = kernel(
    'x="*i32", n="i32"',
    "tl.store(x, B)",
    "x, n, B: tl.constexpr",
    '@triton.autotune([triton.Config({"B": b}) for b in (1, 2, 3)], ["n"])\n',
)
LAUNCHES = """
import sys
import numpy as np
from recording import *
from pkg.k import k
def kernel(launch):
    clock.value += abs(launch.grid[0] - int(sys.argv[2]))
    return 0
behaviour.run = kernel
k[lambda at: (at["B"],)](np.zeros(1, np.int32), int(sys.argv[3]))
print("ran", launches[-1].grid[0], "timed" if len(launches) > 1 else "at once")
"""


def test_a_first_launch_builds_and_tune_puts_choices_in_the_artifacts(checkout, driver, tmp_path):
    def command(*words, cache="cache"):
        paths = driver["PYTHONPATH"], str(checkout.root / "src"), os.environ.get("PYTHONPATH")
        environment = os.environ | driver | {"PYTHONPATH": os.pathsep.join(filter(None, paths))}
        environment |= {"GPUBUILD_CACHE": str(tmp_path / cache), "FAKE_SM": "80"}
        done = subprocess.run(
            [sys.executable, *words], cwd=checkout.root, env=environment, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    checkout({})
    (checkout.root / "src/pkg/k.py").write_text(TUNED["k.py"])
    (checkout.root / "run.py").write_text(LAUNCHES)
    assert "ran 3 timed" in command("run.py", "src", "3", "64")
    script = f"{sys.executable} run.py src 2 64"
    assert "for n=64, x=*i32: B=2" in command("-m", "gpubuild", "tune", "--run", script)
    [entry] = tomllib.loads((checkout.root / "gpubuild-tuning.toml").read_text())["tuned"]
    assert (entry["target"], list(entry["choice"])) == ("sm_80", ["n=64, x=*i32"])
    assert "ran 2 at once" in command("run.py", "src", "1", "64", cache="another user's")
    [warning] = checkout({"k.py": TUNED["k.py"].replace("x, B)", "x, -B)")}).diagnostics
    assert "the kernel has changed since it was timed" in warning.message
