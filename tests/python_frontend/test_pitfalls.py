"""Inputs that other kernel compilers have got wrong, as literals and at run time, everywhere."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild._host.build.jit import compile_object
from python_frontend.translating import Project, load, operations, simplified


def last_index(n):
    k = -1
    for k in range(n):  # noqa: B007
        pass
    return k


def swapped(a, b, times):
    for _ in range(times):
        a, b = b, a
    return a, b


def bump(calls):
    calls[0] += 1
    return True


def integers(out, calls, eleven, four, five, zero, nine, pixel):
    out[0], out[1], out[2], out[3] = (
        -eleven // four,
        eleven // -four,
        -eleven % four,
        eleven % -four,
    )
    out[4], out[5] = last_index(five), last_index(zero)
    pixels = gb.local(gb.u8, 9)
    for k in range(9):
        pixels[k] = pixel
    total = 0
    for k in range(nine):
        total += pixels[k]
    out[6], out[7] = total, sum(range(nine, zero, -four))
    out[8], out[9] = zero > 0 and bump(calls), five > 0 and bump(calls)
    out[10], out[11] = swapped(eleven, four, five)


@gb.kernel
def integer_pitfalls(given: gb.Array[int], out: gb.Array2D[int], calls: gb.Array2D[int]):
    integers(out[0], calls[0], 11, 4, 5, 0, 9, 200)
    integers(out[1], calls[1], given[0], given[1], given[2], given[3], given[4], given[5])


def test_integers(every_device):
    out, calls = np.zeros((2, 12), np.int32), np.zeros((2, 1), np.int32)
    integer_pitfalls[1, 1](np.int32([11, 4, 5, 0, 9, 200]), out, calls)
    assert out.tolist() == [[-3, -3, 1, -1, 4, -1, 1800, 15, 0, 1, 4, 11]] * 2
    assert calls.tolist() == [[1], [1]]


def floats(out, negative, two, x, a, c):
    out[0], out[1], out[2] = negative % two, (x + 1.0) - x, a * a - c


@gb.kernel(exact=True)
def float_pitfalls(given: gb.Array[gb.f32], out: gb.Array2D[gb.f32]):
    floats(out[0], -5.5, 2.0, gb.f32(2**24), gb.f32(4097), gb.f32(16785408))
    floats(out[1], given[0], given[1], given[2], given[3], given[4])


@gb.kernel
def absorbs(x: gb.Array[gb.f32]):
    x[0] = (x[0] + 1.0) - x[0]


def test_floats(every_device):
    out = np.ones((2, 3), np.float32)
    float_pitfalls[1, 1](np.float32([-5.5, 2, 2**24, 4097, 16785408]), out)
    assert out.tolist() == [[0.5, 0, 0]] * 2
    absorbs[1, 1](x := np.float32([2**24]))
    assert x[0] == 0


def ptx_of(kernel):
    bundle = compile_object(kernel, "nvvm")
    return bundle.read(bundle.entry.overloads[0].stages[0].code["nvvm"][0])


def test_a_float_literal_brings_no_double_precision():
    assert b".f32" in (ptx := ptx_of(absorbs))
    assert b".f64" not in ptx


def publish(tile, t, limit):
    if t < limit:
        tile[t] = t
    else:
        tile[t] = -t
    gb.barrier()


@gb.kernel(block=64)
def mirrored(limit: int, out: gb.Array2D[int]):
    t, first, second = gb.thread_idx.x, gb.shared(int, 64), gb.shared(int, 64)
    publish(first, t, 20)
    publish(second, t, limit)
    out[0, t], out[1, t] = first[63 - t], second[63 - t]


def test_a_barrier_that_cpython_copies_into_both_arms_stays_one(every_device):
    assert operations(simplified(mirrored)).count("barrier") == 2
    mirrored[1, 64](20, out := np.zeros((2, 64), np.int32))
    assert out.tolist() == [[t if t < 20 else -t for t in range(63, -1, -1)]] * 2


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("names") / "größe").mkdir()
    text = """
    import gpubuild as gb

    @gb.kernel
    def 核(local: gb.Array[int], half: int, größe: int):
        local[0] = half + größe
    """
    return load(folder / "核.py", text).核


def test_names_that_other_languages_reserve(every_device, named):
    named[1, 1](x := np.zeros(1, np.int32), half=2, größe=30)
    assert x[0] == 32


def test_ptx_is_ascii(named):
    assert ptx_of(named).isascii()


def test_a_faulty_project_built_twice_in_one_process(tmp_path):
    project = Project(tmp_path)
    text = "import gpubuild as gb\n@gb.kernel\ndef good(): pass\n@gb.kernel\ndef bad(n: int): n[0]"
    project.write("kernels.py", text)
    script = "from gpubuild._cli import main\nprint([main(['build']) for _ in range(2)])"
    finished = project.python("-c", script)
    first, second = (line for line in finished.stderr.splitlines() if " error: " in line)
    assert first == second and first.endswith("an i32 cannot be indexed")
    assert finished.stdout == "[1, 1]\n"
    assert not (tmp_path / "pkg/_gpubuild/manifest.json").exists()
