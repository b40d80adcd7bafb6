"""Damaged LLVM text gives a diagnostic, or else a kernel that the verifier can judge."""

import functools
import re
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cuda_frontend.projects import context_at
from fuzz.effort import effort
from gpubuild import ir
from gpubuild.plugin import SourceError
from gpubuild.transforms import simplify
from gpubuild_cuda._clang.compiling import compile_file
from gpubuild_cuda._clang.locating import find_clang
from gpubuild_cuda._llvm.debug import DebugInformation
from gpubuild_cuda._llvm.link_and_inline import link_and_inline
from gpubuild_cuda._llvm.syntax import Module
from gpubuild_cuda._lowering.kernels import read_kernel

SEED = """
struct View { const float* items; short shape[2]; unsigned flag : 3; };
__constant__ float2 weights[2] = {{1, 2}, {3, 4}};
__global__ void seed(View view, int** rows, long n) {
    __shared__ float tile[2][4];
    const float* at = view.flag ? view.items : tile[1];
    for (int k = 0; k < n; k++) switch (view.shape[k & 1]) {
        case 1: tile[0][k] = *at++ * weights[k].y + 0.1; break;
        case 2: atomicAdd(rows[k], (__int128)n * n >> 64);
    }
    printf("%4.1f", *at);
}
"""


def read(module, file):
    context = context_at(file.parent)
    debug = DebugInformation(module, context, {file})
    return [k for name in module.kernels for k in read_kernel(module, debug, name, file, context)]


class Noting(dict):
    """Keeps the definitions that are asked for."""

    def get(self, name, default=None):
        self.asked[name] = super().get(name, default)
        return self.asked[name]

    __getitem__ = get


@functools.cache
def seed():
    """Its file, and the words of just the lines that are read, so that damage lands on those."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "seed.cu")).write_text(SEED)
        text = compile_file(find_clang(), file, context_at(file.parent), ()).text
    module = Module(link_and_inline(text, ()))
    module.definitions = noting = Noting(module.definitions)
    noting.asked = {}
    read(module, file)
    [(header, body)] = module.kernels.values()
    body = re.sub(r" *(#dbg_|; preds).*", "", body)
    lines = [f"{name} = {value}" for name, value in noting.asked.items() if value]
    lines = [line for line in lines if ", arg: " not in line or re.search('"(view|rows|n)"', line)]
    return file, re.findall(r'[%@!]?[\w.]+ *|"[^"]*"|\s+|.', "\n".join([*lines, header, body, "}"]))


WORDS = "i1 i8 i32 i64 i24 i0 i999 half double ptr void null undef poison zeroinitializer true 0 -1"
WORDS += " 1.5 0xH 0x7FF8 99999999999 [ ] { } <{ < ( ) , phi select load store br ret sdiv fcmp"
WORDS += ' getelementptr inttoptr bitcast alloca extractvalue label x " \\ %none @none !0'
CHANGES = st.tuples(
    st.integers(0, 1 << 20),
    st.sampled_from(["", "\n", *(f"{word} " for word in WORDS.split())]) | st.integers(0, 1 << 20),
)


def damaged(changes):
    """A number stands for another word of the text that is of the same kind."""
    words = list(seed()[1])
    for position, new in changes:
        at = position * 104_729 % len(words)
        alike = [word for word in seed()[1] if word[:1] == words[at][:1]] or [""]
        words[at] = new if isinstance(new, str) else alike[new % len(alike)]
    return "".join(words)


def test_damage():
    outcomes = set()

    @effort(100)
    @given(st.lists(CHANGES, min_size=1, max_size=3))
    def damage(changes):
        try:
            kernels = read(Module(damaged(changes)), seed()[0])
        except SourceError as error:
            outcomes.add("unreadable" if "cannot read what" in str(error) else "refused")
            return
        for kernel in kernels:
            try:
                ir.verify(kernel)
            except ir.InvalidIR:  # The host reports it.
                return
            outcomes.add("valid")
            assert ir.format_kernel(simplify(kernel), lines=True)

    damage()
    assert outcomes == {"unreadable", "refused", "valid"}


@pytest.mark.parametrize(
    ("old", "new"),
    [("entry:", "entry"), ("count: 2", "count: 99999999999"), ("1.000000e-01", "0xH")],
)
def test_what_fuzzing_has_found(old, new):
    with pytest.raises(SourceError, match="cannot read what this clang has made of seed"):
        read(Module(damaged([]).replace(old, new)), seed()[0])


def test_the_seed_is_read_whole():
    [kernel] = read(Module(damaged([])), seed()[0])
    ir.verify(kernel)
    names = ["view", "rows", "n", "rows[]", "view.items", "::weights"]
    assert [parameter.name for parameter in kernel.parameters] == names
