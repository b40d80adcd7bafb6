"""Triton kernels, beside one of gpubuild's own."""

import gpubuild as gb
import gpubuild.triton
from gpubuild.triton import tl, triton

STEP = tl.constexpr(3)
hooked = []


@gb.kernel
def plain(x: gb.Array[gb.f32]) -> None:
    x[0] = 1


@gpubuild.triton.ship(x="*fp16|*bf16", y="*fp32", n="i32", BLOCK=[256, 1024])
@triton.jit
def widen(x, y, n, BLOCK: tl.constexpr):
    """Converts to f32."""
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, i < n).to(tl.float32), i < n)


@gpubuild.triton.ship(out="*i64", n="i32|i64", flag="i1", KIND=tl.int64)
@gpubuild.triton.ship(out="*i64", n="i32", flag="i1", KIND=tl.int8, MODE="negated")
@triton.jit
def numbers(out, n, flag, KIND: tl.constexpr, MODE: tl.constexpr = "plain"):
    value = tl.where(flag, n, n * STEP).to(KIND)
    tl.store(out, -value if MODE == "negated" else value)


def _fitting(configs, given, **_):
    return [config for config in configs if config.kwargs["BLOCK"] != 512 or given["n"] > 4096]


@gpubuild.triton.ship(x="*i32", total="x", calls="x", n="i32", WHOLE=[False, True])
@triton.autotune(
    [
        triton.Config(
            {"BLOCK": block}, num_warps=2, pre_hook=lambda given: hooked.append(given["BLOCK"])
        )
        for block in (64, 100, 128, 512)
    ],
    key=["n"],
    reset_to_zero=["total"],
    prune_configs_by={"early_config_prune": _fitting},
)
@triton.heuristics({"WHOLE": lambda given: given["n"] % given["BLOCK"] == 0})
@triton.jit
def add_up(x, total, calls, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    tl.static_assert(BLOCK != 100)
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + i) if WHOLE else tl.load(x + i, i < n, 0)))
    if tl.program_id(0) == 0:
        tl.atomic_add(calls, 1)


@gpubuild.triton.ship(x="*fp32", y="x", rows="i32")
@triton.jit
def doubled_by_descriptor(x, y, rows):
    """On Hopper the descriptors are made in scratch memory."""
    source = tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [16, 32])
    target = tl.make_tensor_descriptor(y, [rows, 32], [32, 1], [16, 32])
    target.store([tl.program_id(0) * 16, 0], source.load([tl.program_id(0) * 16, 0]) * 2)


@gpubuild.triton.ship(y="*i32", num_ctas=2)
@triton.jit
def count_in_clusters(y):
    i = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(y + i, i)


def _adder(amount):
    @gpubuild.triton.ship(x="*i32")
    @triton.jit
    def add(x):
        tl.store(x, tl.load(x) + amount)

    return add


adders = [_adder(tl.constexpr(amount)) for amount in (5, 7)]
