"""Recursive device functions give what the host's C++ compiler makes of the same text."""

import ctypes
import subprocess

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend import projects

pytestmark = pytest.mark.long

FUNCTIONS = """
__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__device__ int male(int n);
__device__ int female(int n) { return n ? n - male(female(n - 1)) : 1; }
__device__ int male(int n) { return n ? n - female(male(n - 1)) : 0; }

template <class T> __device__ void quicksort(T* first, T* last) {
    if (last - first < 2) return;
    T pivot = last[-1], *end = first;
    for (T* p = first; p < last; p++)
        if (*p <= pivot) { T t = *p; *p = *end; *end++ = t; }
    quicksort(first, end - 1);
    quicksort(end, last);
}

// Each call changes its own copy.
struct Box { int items[3]; double weight; };
__device__ Box shuffled(Box box, int n) {
    box.items[n % 3] += n;
    if (n == 0) return box;
    Box left = shuffled(box, n - 1), right = shuffled(box, n / 2);
    box.items[0] += left.items[n % 3] * 2 + right.items[1];
    box.weight += left.weight / 2;
    return box;
}

// A list through the calls' own locals, and a result by reference.
struct Link { const Link* parent; int column; };
__device__ void queens(const Link* parent, int row, int size, int& count) {
    int own = row == size;
    for (Link link{parent, 0}; row < size && link.column < size; link.column++) {
        int distance = 1;
        const Link* p = parent;
        for (; p; p = p->parent, distance++) {
            int apart = p->column - link.column;
            if (apart == 0 || apart == distance || apart == -distance) break;
        }
        if (!p) queens(&link, row + 1, size, own);
    }
    count += own;
}

__device__ const int* largest(const int* x, int n) {
    if (n == 1) return x;
    const int *a = largest(x, n / 2), *b = largest(x + n / 2, n - n / 2);
    return *a < *b ? b : a;
}

__device__ void work(int* x, int* y, int i) {
    int local[5] = {i % 3, i % 7, 2, i % 5, 1};
    y[0] = fibonacci(i % 11) + 100 * fibonacci(i % 4);
    y[1] = female(i % 9);
    y[2] = int(largest(x, 20) - x);
    quicksort(x, x + 20);
    quicksort(local, local + 5);
    Box box = {{i, 1, 2}, 8}, made = shuffled(box, i % 6);
    y[3] = made.items[0] + int(made.weight * 64) + box.items[i % 3] + local[3];
    queens(nullptr, 0, i % 7, y[4]);
}
"""
KERNELS = """
__device__ int countdown(int n) { return n == 1 ? 0 : countdown(n - 1) + 2; }
__global__ void count(int* n) { n[threadIdx.x] = countdown(n[threadIdx.x]); }
__global__ void run(int* x, int* y) { int i = threadIdx.x; work(x + 20 * i, y + 5 * i, i); }
"""


@pytest.fixture
def kernels(tmp_path_factory, device):
    settings = "cuda.recursion-depth = 21"
    return projects.compiled(tmp_path_factory, FUNCTIONS + KERNELS, device._backend, settings)


def test_results_are_those_of_the_host(kernels, tmp_path):
    entry = 'extern "C" void host(int* x, int* y, int i) { work(x + 20 * i, y + 5 * i, i); }'
    (tmp_path / "host.cc").write_text(FUNCTIONS + entry)
    command = ["c++", "-D__device__=", "-shared", "-fPIC", "host.cc", "-o", "host.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    x = np.random.default_rng(1).integers(1000, size=(45, 20), dtype=np.int32)
    found, wanted = ([x.copy(), np.zeros((45, 5), np.int32)] for _ in range(2))
    for i in range(45):
        ctypes.CDLL(str(tmp_path / "host.so")).host(*(array.ctypes for array in wanted), i)
    kernels["run"][1, 45](*found)
    assert [array.tolist() for array in found] == [array.tolist() for array in wanted]
    assert found[1][:7, 4].tolist() == [1, 1, 0, 0, 2, 10, 4]


def test_a_call_past_the_depth_fails(kernels):
    kernels["count"][1, 2](n := np.array([21, 3], np.int32))
    assert n.tolist() == [40, 4]
    with pytest.raises(gb.KernelError, match="`countdown` goes past a depth of 21"):
        kernels["count"][1, 2](np.array([3, 22], np.int32))


def test_what_is_refused(tmp_path):
    source = """__device__ void wait(int n) { __syncthreads(); if (n) wait(n - 1); }
    __global__ void k(int* x) { wait(*x); }"""
    status, output = projects.build(tmp_path, {"pkg/k.cu": source})
    assert status == 1
    assert "k.cu:1:31: error: a barrier cannot be inside the recursive function `wait`" in output
    assert "must be from 1 to 65,536" in projects.build(tmp_path, {}, "cuda.recursion-depth = 0")[1]
