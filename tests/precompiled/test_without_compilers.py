"""The parts that need neither Triton nor NVRTC, and the manual's example of a plugin."""

import importlib.util
import re
from pathlib import Path

import pytest

from gpubuild.plugin import Context
from gpubuild.triton import _stand_ins
from gpubuild_nvrtc._sources import Sources
from gpubuild_triton._accesses import accesses

LOOPS = """
module {
  tt.func public @k(%arg0: !tt.ptr<f32>, %arg1: !tt.ptr<f32>, %arg2: !tt.ptr<f32>, %arg3: i32) {
    %0:2 = scf.for %arg4 = %arg3 to %arg3 step %arg3 iter_args(%arg5 = %arg0, %arg6 = %arg1) {
      %1 = tt.load %arg2 : !tt.ptr<f32>
      BODY
      scf.yield YIELDED : !tt.ptr<f32>, !tt.ptr<f32>
    }
    %2 = scf.while (%arg4 = %0#1) : (!tt.ptr<f32>) -> !tt.ptr<f32> {
      scf.condition(%true) %arg4 : !tt.ptr<f32>
    } do {
    ^bb0(%arg4: !tt.ptr<f32>):
      scf.yield %arg4 : !tt.ptr<f32>
    }
    AFTER
    tt.return
  }
}
"""


@pytest.mark.parametrize(
    ("body", "yielded", "after", "written"),
    [
        ("", "%arg5, %arg6", "", set()),
        ("tt.store %arg5, %1", "%arg5, %arg6", "", {0}),
        ("tt.store %arg5, %1", "%arg6, %arg5", "", {0, 1}),
        ("", "%arg5, %arg6", "%3 = tt.atomic_rmw fadd, acq_rel, gpu, %2, %cst", {1}),
        ("", "%arg5, %arg2", "tt.store %2, %cst", {1, 2}),
        ("%9 = tt.call @opaque(%arg2)", "%arg5, %arg6", "", {2}),
        (
            "%8 = tt.ptr_to_int %arg2\n%9 = tt.int_to_ptr %8\ntt.store %9, %1",
            "%arg5, %arg6",
            "",
            {2},
        ),
    ],
)
def test_written_arrays_are_followed_through_loops(body, yielded, after, written):
    text = LOOPS.replace("BODY", body).replace("YIELDED", yielded).replace("AFTER", after)
    assert accesses(text).written == written


def test_a_file_is_split_into_declarations(tmp_path):
    (tmp_path / "k.cu").write_text(
        'const char* s = "}; __global__";\n'
        'namespace a::b { extern "C" {\n'
        "__global__ void __launch_bounds__(max(1, 2)) first(int* x) {\n"
        "#define KEPT { \\\n 1\n"
        "  /* } */ }\n"
        "} template <class T, int N = (1 > 0)> static __global__ void second(T x) {}\n"
        "}\n"
        "struct alignas(8) S { int f() { return '}'; } } one = {};\n"
        "int main() { a::b::second<Pair<int>, 2> << <1, 1>>>(0); }\n"
    )
    sources = Sources(tmp_path / "k.cu", Context(tmp_path, {}, tmp_path), [])
    found = [(d.lines[0], d.lines[-1], d.kernel, d.scope) for d in sources.declarations]
    assert found == [
        (1, 1, None, ""),
        (3, 6, "first", "a::b"),
        (7, 7, "second", "a::b"),
        (9, 9, None, ""),
        (10, 10, None, ""),
    ]
    assert sources.launched_templates() == ["a::b::second<Pair<int>, 2>"]
    lines = sources.without(lambda each: each.kernel == "first")["k.cu"].splitlines()[2:]
    assert lines[2:6] == ["", "#define KEPT { \\", " 1", ""] and "second" in lines[6]


def test_the_stand_ins_serve_host_code():
    triton, tl = _stand_ins.triton, _stand_ins.language
    size = tl.constexpr(48)
    assert [triton.next_power_of_2(n) for n in (0, 1, 2, 3, size)] == [0, 1, 2, 4, 64]
    assert triton.cdiv(100, size) == 3 and range(2 * size - 1)[-1] == 94 and size > 3
    with pytest.raises(Exception, match=r"triton\.testing\.do_bench needs Triton"):
        triton.testing.do_bench(print)
    with pytest.raises(Exception, match="cannot be launched without Triton"):
        triton.jit(debug=True)(print)[(1,)]


def test_the_manuals_plugin_builds_and_launches(checkout, run, tmp_path, monkeypatch):
    from host.conftest import forget_plugins

    page = (Path(__file__).parents[2] / "docs/precompiled.md").read_text("utf-8")
    (info := tmp_path / "site/ptx_plugin-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ptx-plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[gpubuild]\nptx = ptx_plugin\n")
    (info.parent / "ptx_plugin.py").write_text(re.findall(r"```python\n(.*?)```", page, re.S)[0])
    monkeypatch.syspath_prepend(info.parent)
    assert importlib.util.find_spec("ptx_plugin")
    forget_plugins()
    try:
        ptx = ".version 7.0\n.entry fill(\n.param .u64 x,\n.param .u32 n\n) { ret; }"
        result = checkout({"fill.ptx": ptx}, '["nvvm", "cpu"]')
    finally:
        forget_plugins()
    assert result.omitted == (("fill", "cpu"),)
    program = """
    x = gpu.zeros(300, np.float32)
    gb.load("pkg")["fill"].over(300)(x, 300)
    assert (launches[0].values, launches[0].grid) == ([address(x), 300], (2, 1, 1))
    with refused(gb.ArgumentError, "expected an array of float32"):
        gb.load("pkg")["fill"].over(300)(np.zeros(300), 300)
    """
    run(checkout.root / "src", program)
