"""A project's `.cu` files: settings, several files, and what is refused where it is written."""

import re

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import build, result

FILES = {
    "my headers/base.h": "#define BASE 100",
    "pkg/first.cu": """
#include "base.h"
#include "part.cu"
__device__ int triple(int);
extern __device__ int offset;
namespace ns { template <class E, int N> __global__ void add(E* x) { *x += N; } }
__global__ void run(int* x) { *x = BASE + T + triple(*x) + offset; }
__global__ void half(int* x) { *x = 0; }
__global__ void half(float* x) { *x /= 2; }
__global__ void faulty(int* x) { asm("exit;"); }
""",
    "pkg/part.cu": "__global__ void included(int* x) { *x = BASE; }",
    "pkg/second.cu": """
__device__ int offset = 1000;
__device__ int triple(int x) { return 3 * x; }
static __global__ void half(int* x, int) { *x = 2; }
""",
}
SETTINGS = """
[tool.gpubuild.cuda]
include-dirs = ["my headers"]
defines = ["T=20"]
instantiate = ["ns::add<float, 2>", "ns.add<int, 7>"]
exclude = ["fault*"]
"""


@pytest.mark.long
def test_settings_and_several_files(cpu, tmp_path):
    status, output = build(tmp_path, FILES, SETTINGS)
    assert status == 0, output
    kernels = gb.load(tmp_path / "pkg")
    assert set(kernels) == {
        *("run", "included", "ns.add<float, 2>", "ns.add<int, 7>"),
        *("pkg.first.half", "pkg.second.half"),
    }
    assert [result(kernels[name]) for name in ("run", "included", "add<int, 7>")] == [1123, 100, 8]
    assert [result(kernels["first.half"], dtype) for dtype in (np.int32, np.float32)] == [0, 0.5]
    assert "Built" in build(tmp_path, {"my headers/base.h": "#define BASE 200"}, SETTINGS)[1]
    assert result(gb.load(tmp_path / "pkg/_gpubuild")["included"]) == 200


REFUSED = {
    'void k{n}(int* x) {{ asm("exit;"); }}': "inline PTX",
    "void k{n}(int* x) {{ *x = *(int*)long(*x); }}": "a pointer that is made from an integer",
    "void k{n}(int* x) {{ *x = (*x ? down : twice)(*x); }}": "a function pointer",
    "void k{n}(int* x) {{ *x = nowhere(); }}": "the function nowhere",
    "void k{n}(int*** x) {{ ***x = 1; }}": "finds by way of two others",
    "void k{n}(int** x) {{ if (*x) **x = 1; }}": "null as the value of `x[]`",
    "void k{n}(int* x) {{ k0<<<1, 1>>>(x); }}": "dynamic parallelism",
    "void k{n}(int* x) {{ *x = y; }}": "undeclared identifier 'y'",
    "void k{n}(int* x) {{ *x = cudaWidth; }}": "'cudaWidth'",
    "void k{n}(Unknown* x) {{}}": "unknown type name 'Unknown'",
    "void k{n}(List* lists) {{ lists->items++; }}": "a pointer that it stores in global memory",
    "void k{n}(int* x) {{ *x = *(int*)malloc(4); }}": "memory that it allocates",
    "void k{n}(int* x) {{ *x = *new int; }}": "memory that it allocates",
    'void k{n}(int* x) {{ printf("%d", 1.5); }}': "the printf conversion %d",
}
PRELUDE = """struct List { int* items; }; __device__ int nowhere();
__device__ int twice(int n) { return 2 * n; }
__device__ int down(int n) { return n ? down(n - 1) + down(n / 2) : 1; }
"""


def test_each_refusal_is_at_its_line(tmp_path):
    lines = [f"__global__ {text.format(n=n)}" for n, text in enumerate(REFUSED)]
    status, output = build(tmp_path, {"pkg/k.cu": PRELUDE + "\n".join(lines)})
    errors = dict(re.findall(r"^pkg/k\.cu:(\d+)\S* error: (.*)", output, re.MULTILINE))
    assert status == 1
    for line, wanted in enumerate(REFUSED.values(), 4):
        assert wanted in errors.get(str(line), ""), output


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("__global__ void k(int* x) {\n  *x = y;\n}", r"k\.cu:2:8: error: .*undeclared .*'y'"),
        ("__global__ void k(int* x) { *x = rand(); }", r"k\.cu:1:34: error: (.|\n)*Only host code"),
        ("#include <helper_cuda.h>", r"k\.cu:1:10: error: .*not found(.|\n)*include-dirs"),
        ("static_assert(sizeof(int) == 2);\n__global__ void k() {}", r"k\.cu:1:\d+: error: static"),
        ("__globl__ void k() {}", r"k\.cu:1:1: error: unknown type name"),
        ("__global__ void a() {}", r"no \.cu file .* defines the template b<int>"),
    ],
)
def test_errors_of_a_whole_file(tmp_path, text, wanted):
    settings = '[tool.gpubuild.cuda]\ninstantiate = ["b<int>"]' * ("template" in wanted)
    status, output = build(tmp_path, {"pkg/k.cu": text}, settings)
    assert status == 1
    assert re.search(wanted, output), output


CHECKED = """#include <assert.h>
__global__ void k(int* x) {
  assert(*x > 1);
}
__global__ void pairs(float2* x, const float* unused, int i, int j) {
  __shared__ float2 s[2];
  s[j] = {1, 2};
  (x + 1)[i - 1] = s[j];
}"""


def test_asserts_and_pointers_in_a_checked_build(cpu, tmp_path):
    assert build(tmp_path, {"pkg/k.cu": CHECKED}, "checked = true")[0] == 0
    kernels, x = gb.load(tmp_path / "pkg"), np.zeros((4, 2), np.float32)
    with pytest.raises(gb.KernelError, match=r"pkg/k\.cu:3.*assertion failed: \*x > 1"):
        result(kernels["k"])
    for _ in range(3):  # A repeated launch takes the fast path.
        kernels["pairs"][1, 1](x[:3], None, 2, 1)
    for i, j, wanted in [(3, 0, "8.*byte 24 is outside `x`"), (-1, 0, "`x`"), (0, 2, "7.*`s`")]:
        with pytest.raises(gb.KernelError, match=wanted):
            kernels["pairs"][1, 1](x[:3], None, i, j)
    assert x.tolist() == [[0, 0], [0, 0], [1, 2], [0, 0]]
