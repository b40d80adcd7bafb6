"""`gpubuild cc` builds whole programs, which run on every device."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cuda_frontend.projects import write
from gpubuild_cuda._cc import main
from gpubuild_cuda._cc.flags import parse

PROGRAMS = Path(__file__).parent / "programs"
SMALL = ["--config", "cpu.instruction_sets = []", '--config=nvvm.architectures = ["sm_90"]']

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="programs are built on Linux")


@pytest.fixture(scope="module")
def program(built):
    if (output := built / "program").exists():
        return output
    sources = [str(PROGRAMS / name) for name in ("runtime.cu", "helper.c")]
    assert main(["-O2", "-arch=sm_35", "-DSTATUS=3", *sources, "-o", str(output), *SMALL]) == 0
    return output


def run(program, device, **more):
    environment = {**os.environ, "GPUBUILD_DEVICE": device, **more}
    return subprocess.run([program], capture_output=True, text=True, env=environment, timeout=120)


@pytest.mark.long
def test_the_runtime_api(program, every_device):
    done = run(program, every_device.name, GPUBUILD_PYTHON=sys.executable)
    assert done.stdout == "before\nsum 106\ndevice-side assert triggered\n", done.stderr
    assert "runtime.cu:33" in done.stderr
    assert done.returncode == 3


FILES = {
    "Makefile": "app: main.o k.o\n\tgcc main.o k.o -L$(CUDA)/lib64 -lcuda -lcudart -o app\n"
    "k.o: k.cu\n\t$(CUDA)/bin/nvcc -std=c++11 -Xcompiler -Wall,-DTWO=2 -I$(CUDA)/include -c k.cu\n",
    # Nothing starts before the first call, so `malloc` gives fresh pages, as programs assume.
    "main.c": """#include <stdlib.h>
int twice(int);
int main() {
    for (int block = 0; block < 64; block++)
        for (char *at = malloc(1024), *end = at + 1024; at < end; at++) if (*at) return 1;
    return twice(21);
}""",
    "k.cu": """#include <cuda_gl_interop.h>
#include <vector>
using namespace std;
const int size = 4;
int on_host(int n) { return n; }
__host__ __device__ int never_on_the_device(int n) { return on_host(n); }
__global__ void times(int* x) {
    #pragma unroll
    *x *= TWO;
}
extern "C" int twice(int n) {
    int* x;
    if (cudaMallocManaged(&x, size)) return cudaGetLastError();
    int zeros[n][2] = {{0}};
    *x = never_on_the_device(n) + zeros[n - 1][1], times<<<1, 1>>>(x), cudaThreadSynchronize();
    return *x;
}""",
}


def test_a_makefile_that_links_with_gcc(tmp_path):
    write(tmp_path, FILES)
    assert main(["--toolkit", str(tmp_path / "cuda"), "--backend", "cpu", *SMALL]) == 0
    subprocess.run(["make", "-s", "CUDA=cuda"], cwd=tmp_path, check=True)
    shutil.rmtree(tmp_path / "cuda")
    assert run(tmp_path / "app", "cpu").returncode == 42
    missing = run(tmp_path / "app", "abacus")
    assert (missing.returncode, "no device 'abacus'" in missing.stderr) == (100, True)


SEPARATE = {
    "a.cu": """extern __device__ int total;
__device__ int scaled(int);
void set_scale(int), print_total();
static __device__ int scale = 100;
__global__ void add() { atomicAdd(&total, scaled(threadIdx.x) + scale); }
int main() { set_scale(3), add<<<1, 4>>>(), print_total(); }""",
    "b.cu": """__device__ int total = 1;
static __device__ int scale;
__device__ int scaled(int x) { return scale * x; }
void set_scale(int n) { cudaMemcpyToSymbol(scale, &n, 4); }
void print_total() { int n; cudaMemcpyFromSymbol(&n, total, 4), printf("%d", n); }""",
}


@pytest.mark.long
def test_device_code_that_is_compiled_separately(tmp_path, monkeypatch):
    write(tmp_path, SEPARATE)
    monkeypatch.chdir(tmp_path)
    assert main(["-dc", "b.cu"]) == main(["-lib", "b.o", "-o", "libb.a"]) == 0
    assert main(["-rdc=true", "a.cu", "-L.", "-lb", "--backend", "cpu", *SMALL]) == 0
    assert run(tmp_path / "a.out", "cpu").stdout == str(1 + 3 * 6 + 400)


CALLS_THE_HOST = """int f();
__host__ __device__ int both() { return f(); }
__global__ void k(int* x) { *x = both(); }"""


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("main() { cudaGraphCreate(0, 0); }", "reference to `cudaGraphCreate"),
        ('\n__global__ void k() { asm("exit;"); }', ":2: error: a kernel cannot use inline PTX"),
        (CALLS_THE_HOST, "k.cu:2: error: reference to __host__ function 'f'"),
        ("#include <cublas_v2.h>", "k.cu:1: error: 'cublas_v2.h' file not found"),
    ],
)  # fmt: skip
def test_what_is_lacking_stops_the_build(tmp_path, monkeypatch, capfd, text, wanted):
    write(tmp_path, {"k.cu": text})
    monkeypatch.chdir(tmp_path)
    assert main(["k.cu"]) == 1
    assert wanted in capfd.readouterr().err
    assert not (tmp_path / "a.out").exists()


def test_flags(capfd):
    words = "-gencode arch=compute_70,code=sm_70 --ptxas-options=-v -lineinfo -D A=1,2 -Ia,b -O 2"
    words += " --fmad=false -Xlinker -rpath,x -lcudart -l m --output-file=app -Xcompiler=-fopenmp"
    flags = parse([*words.split(), __file__])
    assert (flags.defines, flags.include_folders, flags.exact) == (["A=1,2"], ["a", "b"], True)
    assert (flags.inputs, flags.output) == (["-Wl,-rpath,x", "-lm", __file__], "app")
    assert flags.host == ["-O2", "-fopenmp"]
    for words, wanted in {
        "-ptx": "-ptx is not supported",
        "-o": "needs a value",
        "x.cu": "not exist",
    }.items():
        assert main([words]) == 2
        assert wanted in capfd.readouterr().err
