"""Frontends that hand over finished code, share files, or retry what another one failed."""

import pytest

PLUGIN = """
import os
from gpubuild.plugin import *

def overload(name, path, context, **rest):
    parameters = (Parameter("out", ir.F32, "array", 1, True, 4), Parameter("n", ir.I32, "value"))
    line = path.read_text().splitlines().index(name) + 1 if path.suffix == ".done" else 1
    place = ir.Location(context.relative(path), line)
    return Precompiled(name, "listing", parameters, place, **rest)

class Done(Frontend):
    name = "done"
    interface_version = 1
    reads_options_of = ("listing", "cpu")
    shares_files = True

    def claims(self, path, context):
        return path.suffix == ".done" or path.name == "shared.toy"

    def translate(self, unit, context):
        [path] = unit.files
        names = path.read_text().split() if path.suffix == ".done" else ["beside"]
        return Translation(precompiled=tuple(
            overload(name, path, context, recipe=[name, size], constants={"size": size})
            for name in names for size in (1, 2)
        ))

    def compile(self, recipe, context):
        name, size = recipe
        with open(os.environ["TOY_LOG"], "a") as log:
            print("finish", name, size, file=log)
        if name == "wrong":
            raise SourceError("it cannot be done")
        text = f"{name} {size} {sorted(context.other_options)}"
        return [] if recipe == ["large", 2] else [Artifact("txt", "any", text.encode(), name)]

class Rescue(Frontend):
    name = "rescue"
    interface_version = 1
    fallback_for = "toy"

    def claims(self, path, context):
        return False

    def translate(self, unit, context): ...

    def retry(self, unit, failed, context):
        code = (Artifact("txt", "any", failed.diagnostics[0].message.encode(), "saved"),)
        saved = overload("saved", unit.files[0], context, artifacts=code, block=(32, 1, 1))
        return Translation(failed.kernels, (), failed.inputs, precompiled=(saved,))

@hookimpl
def gpubuild_frontends():
    return [Done(), Rescue()]
"""


@pytest.fixture(autouse=True)
def plugin(install, project):
    install("done_plugin", PLUGIN)


def test_recipes_are_compiled_once_and_bundled(project):
    project.write("src/pkg/k.done", "first\nlarge")
    assert project.compiled() == ["first", "large"]
    assert len(project.calls("finish")) == 4
    assert project.code()["first"] == "first 1 ['listing']"
    first, large = project.manifest()["kernels"]
    assert [v["constants"] for v in first["variants"]] == [{"size": 1}, {"size": 2}]
    assert first["variants"][0]["stages"][0]["slots"] == ["address", "i64", "i32"]
    assert "none of the targets" in large["variants"][1]["omitted"]["listing"]

    project.write("src/pkg/k.done", "new\nfirst")
    assert project.compiled() == ["new"]
    assert project.calls("finish") == ["finish new 1", "finish new 2"]
    assert project.manifest()["kernels"][0]["place"] == "src/pkg/k.done:2"


def test_other_backends_leave_them_out_and_say_why(project):
    project.write("src/pkg/k.done", "first")
    project.configure(backends=["cpu", "listing"])
    assert project.build().omitted == (("first", "cpu"),)
    assert project.code()["first"] == "first 1 ['cpu', 'listing']"
    shown = project.command("inspect").stdout
    assert "for size=2" in shown
    assert "left out for cpu: the done frontend makes code for the listing backend alone" in shown


def test_an_error_in_compiling_is_at_the_kernel(project):
    project.write("src/pkg/k.done", "first\nwrong")
    [error] = project.build().diagnostics
    assert (error.message, error.location.line) == ("it cannot be done", 2)


def test_a_file_is_shared_and_a_failure_is_retried(project):
    project.write("src/pkg/shared.toy", "a 1")
    assert project.compiled() == ["a", "beside"]
    project.write("src/pkg/shared.toy", "a 1\nerror oops")
    assert project.build().kernels == ("a", "beside", "saved")
    assert "oops" in project.code()["saved"]
