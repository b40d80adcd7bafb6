"""Errors in code that no wanted kernel needs do not stop a build, and never change a kernel."""

import re

import gpubuild as gb
from cuda_frontend.projects import build, result, translate

PROGRAM = r"""#include <cublas_v2.h>
#include <cufft.h>
#include <thrust/device_vector.h>
using namespace thrust::placeholders;
typedef struct { cublasHandle_t handle; int size; } Solver;
struct Pair { int first, second; };
class Timer {
    LARGE_INTEGER start;
public:
    Timer() : start{0} { const char* odd = "}"; }
};
template <int N> __global__ void add(int* x) { *x += N; }
__device__ float noise(cufftReal* state) { return *state; }
__global__ void seeded(cufftReal* states, float* x) { *x = noise(states); }
__global__ void parent(int* x) { add<1><<<1, 1>>>(x); }
__global__ void pairs(int* x) { Pair size = {2, 3}; *x = size.first * size.second; }
int main() {
    thrust::device_vector<int> data(4);
    Solver solver;
    for (int k = 0; k < 2; k++) {
        if (cublasCreate(&solver.handle)) return '}';
        add<7><<<1, 1>>>(nullptr);
    }
    thrust::sort(data.begin(), data.end(), [](int x, int y) { return x < y; });
}
"""


def test_libraries_in_host_code_and_in_excluded_kernels(cpu, tmp_path):
    settings = '[tool.gpubuild.cuda]\nexclude = ["seeded", "parent"]'
    status, output = build(tmp_path, {"pkg/k.cu": PROGRAM}, settings)
    assert status == 0, output
    assert re.search(r"k\.cu:4:\d+: warning: .*'thrust'(.|\n)*left out", output)
    kernels = gb.load(tmp_path / "pkg")
    assert [result(kernels[name]) for name in ("pairs", "add<7>")] == [6, 8]


# Without what has the error, each kernel would still compile, and would mean something else.
RIVALS = """__device__ int pick(long) { return 1; }
__device__ int pick(int, Unknown = 0) { return 2; }
__global__ void overload(int* x) { *x = pick(*x); }
template <class T> struct Traits { enum { n = 1 }; };
template <class T> __global__ void special(T* x) { *x = Traits<T>::n; }
template <> struct Traits<int> { Unknown u; enum { n = 2 }; };
template __global__ void special(int*);
const int size = 1, count = 1;
namespace inner {
const int first = 0, size = unknown;
enum Counts { none = unknown, count };
__global__ void shadow(int* x) { *x = size; }
__global__ void enumerator(int* x) { *x = count; }
}
__device__ int step(int x) { x += unknown; return x; }
__global__ void statement(int* x) { *x = step(*x); }
typedef unsigned char ushort;
__global__ void clash(int* x) { *x = ushort(*x); }
"""


def test_nothing_takes_the_place_of_what_is_left_out(tmp_path):
    status, output = build(tmp_path, {"pkg/k.cu": RIVALS})
    assert status == 1
    lines = re.findall(r"^pkg/k\.cu:(\d+)\S* error", output, re.M)
    assert lines == ["3", "5", "12", "13", "15", "18"]
    assert re.search(r"`pick` cannot be used(.|\n)*k\.cu:2:.*unknown type name 'Unknown'", output)


def test_errors_in_host_code_hide_neither_kernels_nor_later_headers(tmp_path):
    text = "".join(f"int f{k}() {{ return unknown{k}; }}\n" for k in range(25))
    text += """#include <cublas_v2.h>
void check(cublasStatus_t s) { if (s != CUBLAS_STATUS_SUCCESS) exit(1); }
__global__ void narrow(half* x, __nv_bfloat16* y) { *y = float(*x); }
"""
    translation = translate(tmp_path, {"k.cu": text})
    assert [kernel.name for kernel in translation.kernels] == ["narrow"]
    assert [each.severity for each in translation.diagnostics] == ["warning"]
