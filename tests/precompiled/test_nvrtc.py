"""The kernels that go to NVRTC: what is built for them, and what reaches the driver."""

import json

import pytest

import gpubuild as gb
import gpubuild_nvrtc

pytestmark = pytest.mark.long

WITH_PTX = """
__global__ void portable(int* x) { *x = 1; }
__global__ void special(int* x) { asm("mov.u32 %0, %%smid;" : "=r"(*x)); }
"""


def entries(folder):
    manifest = json.loads((folder / "_gpubuild/manifest.json").read_text())
    return {kernel["name"]: kernel["variants"][0] for kernel in manifest["kernels"]}


def targets(variant):
    return [f"{file['format']} {file['target']}" for file in variant["stages"][0]["code"]["nvvm"]]


def test_each_kernel_is_built_for_the_gpus_that_can_take_it(site):
    built = entries(site("corners") / "corners")
    assert targets(built["portable"])[0] == "ptx sm_70"
    for name in ("ptx.weigh", "count", "rotate_blocks", "reverse_bits<unsigned int>"):
        assert targets(built[name]) == ["cubin sm_80", "cubin sm_90a", "ptx sm_90"]
    assert targets(built["swap_in_cluster"]) == ["cubin sm_90a", "ptx sm_90"]
    assert built["swap_in_cluster"]["stages"][0]["dynamic_shared"]
    weigh = gb.load(site("corners") / "corners")["weigh"].parameters.values()
    assert [(str(p), p.written, p.alignment) for p in weigh] == [
        ("negate: bool", False, 1),
        ("span: Span", False, 1),
        ("out: f32*", True, 8),
        ("bias: f64", False, 1),
        ("span.values: f32*", False, 4),
    ]


def test_the_product_uses_tensor_cores_and_the_sort_shared_memory(site):
    folder = site("nvidia_only") / "nvidia_only"
    built = {name: v["stages"][0]["code"]["nvvm"] for name, v in entries(folder).items()}
    assert "wmma.mma.sync" in (folder / "_gpubuild" / built["wmma_product"][-1]["file"]).read_text()
    assert built["block_sort"][0]["details"]["shared_bytes"] >= 4096


def test_launches_follow_the_entry_points_abi(site, run):
    program = """
    import struct
    kernels = gb.load("corners")
    values, out = gpu.zeros(64, np.float32), gpu.zeros(64, np.float32)
    for _ in range(3):
        kernels["weigh"][1, 32](True, (2, (0.5, 4.0), values), out, 1.5)
        span = struct.pack("<h2x2f4xQ", 2, 0.5, 4.0, address(values))
        rest = struct.pack("<Q", address(out)), struct.pack("<d", 1.5)
        assert launches[-1].raw == [b"\\1", span, *rest]
    with refused(gb.ArgumentError, "expected an array of uint64"):
        kernels["reverse_bits<unsigned long long>"][1, 32](values)
    words = gpu.zeros(8, np.int32)
    kernels["count"][2, 32](words)
    assert (launches[-1].attributes, launches[-1].grid) == ({}, (2, 1, 1))
    kernels["swap_in_cluster"][2, 1, None, 4](words)
    assert (launches[-1].attributes, launches[-1].shared_bytes) == ({}, 4)
    kernels["rotate_blocks"][4, 1](words, words[4:])
    assert launches[-1].attributes == {2: 1}
    behaviour.run = lambda launch: 720
    with refused(gb.LaunchError, "barrier for the whole grid", "holds 6 blocks of 1"):
        kernels["rotate_blocks"][7, 1](words, words)
    """
    run(site("corners"), program)
    program = """
    with refused(gb.ArtifactError, "cannot run on this sm_86 GPU", "sm_90 or later"):
        gb.load("corners")["swap_in_cluster"][2, 1, None, 4](gpu.zeros(8, np.int32))
    """
    run(site("corners"), program, sm=86)


def test_other_backends_leave_out_only_those_kernels_and_headers_are_watched(checkout):
    files = {"k.cu": '#include "h.cuh"', "h.cuh": WITH_PTX}
    result = checkout(files, '["nvvm", "cpu"]')
    assert (result.diagnostics, result.omitted) == ((), (("special", "cpu"),))
    reason = entries(checkout.root / "src/pkg")["special"]["omitted"]["cpu"]
    assert reason == "the nvrtc frontend makes code for the nvvm backend alone"
    files["h.cuh"] = WITH_PTX.replace("smid", "laneid")
    assert checkout(files, '["nvvm", "cpu"]').compiled == ("special",)


def test_without_the_extra_the_error_names_it(checkout, monkeypatch):
    monkeypatch.setattr(gpubuild_nvrtc, "find_nvrtc", lambda toolkit: None)
    [error] = checkout({"k.cu": WITH_PTX}).diagnostics
    assert (error.severity, error.location.line) == ("error", 3)
    assert "install gpubuild[nvrtc]" in error.remedy


@pytest.mark.parametrize(
    ("source", "severity", "text"),
    [
        (
            '__global__ void k(int* x) { asm("exit;"); *x = nothing; }',
            "error",
            '"nothing" is undefined',
        ),
        ("__global__ void k(int* x) { *x = nothing; }", "error", "undeclared identifier 'nothing'"),
        ('__global__ void k() { asm("wgmma.fence.sync.aligned;"); }', "error", "not supported on"),
        ('__global__ void k(int** x) { asm("exit;"); }', "error", "whose elements hold pointers"),
        (
            '__device__ int n; __global__ void k() { asm("bar.sync 0;"); n++; }\n'
            "__global__ void other(int* x) { *x = n; }",
            "error",
            "the variable `n`, which other uses too",
        ),
        ('template <class T> __global__ void k(T*) { asm("exit;"); }', "warning", "k is not built"),
    ],
)
def test_what_nvrtc_cannot_take_either_is_reported_at_its_line(checkout, source, severity, text):
    [found] = checkout({"k.cu": WITH_PTX * (severity == "warning") + "\n" + source}).diagnostics
    assert (found.severity, found.location.line) == (severity, 2 + 3 * (severity == "warning"))
    assert text in found.message
