"""Names, messages and paths stay text in all that is generated, whatever characters they hold."""

import ast
import dataclasses
import re

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild._host.build.jit import compile_kernels
from gpubuild.testing import from_ir
from gpubuild_msil import _typed_module
from python_frontend.translating import load, translate

# If any of it is taken for code, `BREAKS OUT` is a syntax error in every language.
TEXT = 'a"\'\'\'""" */ %s%n{}${x} \\n 核\u2028;\r\nBREAKS OUT (\0 #@ // \\'


def hostile_kernel():
    """Everything in it that has a name has that text."""
    b = ir.Builder(ir.Location(f"{TEXT}/x.py", 1, 1, 2, TEXT, ir.Location(TEXT, 2)))
    record = ir.Record.with_c_layout(TEXT, [(TEXT, ir.I32), (f"{TEXT}!", ir.I32)])
    items, step = ir.array_parameter(TEXT, record), ir.value_parameter(f"{TEXT}?", ir.I32)
    table = ir.Allocation(TEXT, ir.Pointer(ir.I32, ir.Space.GLOBAL), 2, np.int32([5, 7]).tobytes())
    shared, local = (
        ir.Allocation(TEXT, ir.Pointer(ir.I32, space), 2)
        for space in (ir.Space.SHARED, ir.Space.LOCAL)
    )
    total = b.variable(step.slots[0], TEXT)
    with b.block(TEXT) as done, b.count(items.slots[1], TEXT) as index:
        for source, target in ((table, shared), (shared, local)):
            b.store(ir.Address(target, index), b.load(ir.Address(source, index)))
        b.write(total, b.apply("add", b.read(total), b.load(ir.Address(local, index))))
        b.store(ir.Address(items.slots[0], index, 4), b.read(total))
        with b.when(b.apply("gt", b.read(total), 1000)):
            b.leave(done)
    return ir.Kernel(TEXT, (items, step), b.finish(), b.location, block=(1, 1, 1), doc=TEXT)


def test_it_runs(every_device):
    kernel = from_ir(hostile_kernel())
    for _ in range(3):  # A launch that is repeated goes through generated Python.
        items = np.zeros(2, kernel.parameters[TEXT].dtype)
        kernel[1, 1](items, 100)
        assert items.tolist() == [(0, 105), (0, 112)]


@pytest.mark.parametrize("backend", ["nvvm", "opencl", "wgsl"])
def test_the_text_is_ascii_and_holds_none_of_it_as_code(backend):
    bundle = compile_kernels([hostile_kernel()], backend)
    files = bundle.entry.overloads[0].stages[0].code[backend]
    assert all(re.fullmatch(r"[\w.-]+", code.file, re.ASCII) for code in files)
    text = bundle.read(files[0]).decode("ascii")
    assert "BREAKS OUT" not in re.sub(r'(?m)^\t\.file\t\d+ "[^"\n]*"$', "", text)


def test_the_typed_module_holds_it_as_strings():
    kernel = hostile_kernel()
    twin = dataclasses.replace(kernel.parameters[1], name=f"{TEXT}!")
    kernel = dataclasses.replace(kernel, parameters=(*kernel.parameters, twin))
    tree = ast.parse(text := _typed_module.write([kernel]))
    compile(text, "csharp.py", "exec")
    assert TEXT in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]


def test_messages_and_paths_come_back_as_they_were(device, tmp_path, capfd):
    (folder := tmp_path / TEXT.replace("\0", "")).mkdir(parents=True)
    source = f"""
    import gpubuild as gb

    TEXT = {TEXT!r}

    @gb.kernel
    def größe(x: gb.Array[int]):
        print(TEXT, f"{{{{{{x[0]:'>3}}}}}}%d", sep=TEXT, end="|")
        assert x[0] != len("{{}}%s"), TEXT
    """
    module = load(folder / "核.py", source)
    kernel = from_ir(*translate(module.größe, tmp_path, checked=True).kernels)
    with pytest.raises(gb.KernelError) as caught:
        kernel[1, 1](np.array([4], np.int32))
    assert f'assert x[0] != len("{{}}%s") failed with 4 != 4: {TEXT}' in str(caught.value)
    assert f"{folder.relative_to(tmp_path)}/核.py:9" in str(caught.value)
    assert capfd.readouterr().out == f"{TEXT}{TEXT}{{''4}}%d|"
