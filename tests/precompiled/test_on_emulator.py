"""Triton's matrix products are right on the hardware, so they must be on the emulated GPU.

That holds the emulator's fragments and descriptors, by which ours are tested, to someone else's.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")
tl = triton.language
pytestmark = pytest.mark.long

PROGRAM = """
import ctypes, sys
import emulator, ml_dtypes, numpy as np
emulator.install()
from cuda.bindings import driver
import gpubuild as gb

element, total, n, length, transposed, shared = *sys.argv[1:3], *map(int, sys.argv[3:])
gpu, random = gb.device("cuda"), np.random.default_rng(0)
a, b = random.integers(-9, 9, (64, length)), random.integers(-9, 9, (length, n))
factors = (np.ascontiguousarray(x.T if transposed else x, getattr(gb, element)) for x in (a, b))
arrays = [*map(gpu.to_device, factors), gpu.zeros((64, n), getattr(gb, total))]
addresses = [array.__cuda_array_interface__["data"][0] for array in arrays] + [0, 0]
slots = (ctypes.c_uint64 * 5)(*addresses)
pointers = (ctypes.c_uint64 * 5)(*(ctypes.addressof(slots) + 8 * k for k in range(5)))

call = gpu._processor._context.call
module = call("cuModuleLoadData", sys.stdin.buffer.read() + b"\\0")
function = call("cuModuleGetFunction", module, b"product")
attribute = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
call("cuFuncSetAttribute", function, attribute, shared)
shape = driver.CUlaunchConfig()
shape.gridDimX = shape.gridDimY = shape.gridDimZ = shape.blockDimY = shape.blockDimZ = 1
shape.blockDimX, shape.sharedMemBytes = 128, shared
call("cuLaunchKernelEx", shape, function, ctypes.addressof(pointers), 0)
np.testing.assert_array_equal(arrays[2].to_numpy(), a @ b)
"""


@triton.jit
def product(a, b, c, n: tl.constexpr, depth: tl.constexpr, transposed: tl.constexpr):
    i, j, length = tl.arange(0, 64)[:, None], tl.arange(0, n)[None, :], 4 * depth
    total = tl.zeros((64, n), c.dtype.element_ty)
    for start in range(0, length, depth):
        k = start + tl.arange(0, depth)
        x = tl.load(a + (k[None, :] * 64 + i if transposed else i * length + k[None, :]))
        y = tl.load(b + (j * length + k[:, None] if transposed else k[:, None] * n + j))
        total = tl.dot(x, y, total, out_dtype=c.dtype.element_ty)
    tl.store(c + i * n + j, total)


@pytest.mark.parametrize(
    ("capability", "element", "transposed", "instruction"),
    [
        (90, "f16", False, "wgmma.mma_async"),
        (90, "bf16", True, "wgmma.mma_async"),
        (80, "f16", False, "m16n8k16"),
        (80, "bf16", True, "m16n8k16"),
        (80, "f64", False, "m8n8k4"),
        (90, "f64", True, "m16n8k"),
    ],
)
def test_tritons_products_are_right_in_it(capability, element, transposed, instruction):
    total, n, depth = ("f64", 32, 16) if element == "f64" else ("f32", 128, 64)
    names = ("*" + re.sub("^f", "fp", name) for name in (element, element, total))
    constants = {"n": n, "depth": depth, "transposed": transposed}
    signature = dict(zip("abc", names, strict=True)) | dict.fromkeys(constants, "constexpr")
    aligned = {(k,): [["tt.divisibility", 16]] for k in range(3)}
    compiled = triton.compile(
        triton.compiler.ASTSource(product, signature, constants, aligned),
        target=triton.backends.compiler.GPUTarget("cuda", capability, 32),
        options={"num_warps": 4},
    )
    assert instruction in compiled.asm["ptx"]
    given = element, total, n, 4 * depth, int(transposed), compiled.metadata.shared
    paths = str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    command = [sys.executable, "-c", PROGRAM, *map(str, given)]
    subprocess.run(command, input=compiled.asm["ptx"].encode(), env=environment, check=True)
