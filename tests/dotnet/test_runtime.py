"""The .NET runtime, by the tests in `program`, and on kernels that are launched from Python too."""

import hashlib
import json
import re
import shutil

import numpy as np
import pytest

from benchmarks.suite import cases as suite
from dotnet import runtime
from formats import launches
from gpubuild_runtime._format.manifest_text import sealed
from msil import dotnet, test_language

pytestmark = pytest.mark.long

TESTS = [
    f"{path.stem}.{name}"
    for path in runtime.PROGRAM
    for name in re.findall(r"public static [\w ]+ (\w+)\(Device device\)", path.read_text("utf-8"))
]


def passes(test, **settings):
    done = runtime.start(runtime.program(), test, **settings)
    assert (done.returncode, done.stdout) == (0, "passed"), done.stderr
    return done.stderr


@pytest.mark.parametrize("where", runtime.DEVICES)
@pytest.mark.parametrize("test", TESTS)
def test_the_api(test, where):
    assert not passes(test, device=where, GPUBUILD_NUM_THREADS="3")


def test_a_failure_that_nobody_waited_for_is_told_at_the_end():
    assert re.search("KernelException: .*index 5", passes("Waiting.FailUnseen", device="emulated"))


def test_forced_checks_make_a_launch_wait():
    passes("Waiting.FailAtOnce", device="emulated", GPUBUILD_CHECKED="1")


def test_hot_reload_makes_a_kernel_out_of_date():
    passes("Waiting.EditLikeHotReload")


@pytest.mark.parametrize(
    ("variable", "value"), [("GPUBUILD_DEVICE", "opencl"), ("GPUBUILD_NUM_THREADS", "0")]
)
def test_a_wrong_setting_is_named(variable, value):
    done = runtime.start(runtime.program(), "Launches.Results", **{variable: value})
    assert re.search(f"LaunchException: {variable}.*'{value}'", done.stderr)


def test_a_kernel_is_refused_once_what_it_was_built_from_has_changed(tmp_path):
    sources, edited = runtime.HERE / "stale", ("-define:EDITED",)
    helper = dotnet.assembly("Helper", [sources / "Helper.cs"])
    app = runtime.executable("App", [sources / "App.cs"], tmp_path, [helper])
    assert "ArtifactException: the kernels of App are not in" in runtime.start(app).stderr
    runtime.compile_kernels([app], folder := tmp_path / "App.kernels", ["cpu"])
    assert runtime.start(app).stdout == runtime.start(app, folder).stdout == "101"

    # A build made in place is compared with its project's files too.
    sound = (folder / "manifest.json").read_bytes()
    manifest = json.loads(sound) | {"project": ".."}
    manifest["kernels"][0]["sources"] = {"pyproject.toml": hashlib.sha256(b"built").hexdigest()}
    (folder / "manifest.json").write_bytes(sealed(manifest))
    (tmp_path / "pyproject.toml").write_text("built")
    assert runtime.start(app).stdout == "101"
    (tmp_path / "pyproject.toml").write_text("edited")
    assert "out of date, since pyproject.toml has changed" in runtime.start(app).stderr
    (folder / "manifest.json").write_bytes(sound)

    shutil.copy(dotnet.assembly("Helper", [sources / "Helper.cs"], options=edited), tmp_path)
    assert "out of date: the assembly Helper has changed" in runtime.start(app).stderr
    (tmp_path / "Helper.dll").unlink()  # Its code is in the kernel, and nothing else calls it.
    assert runtime.start(app).stdout == "101"

    references, options = [runtime.library(), helper], (*edited, "-target:exe")
    shutil.copy(dotnet.assembly("App", [sources / "App.cs"], "Release", references, options), app)
    for arguments in ((), (folder,)):
        assert "out of date: the assembly App has changed" in runtime.start(app, *arguments).stderr


def launch_all(requests, where="cpu"):
    def start(text):
        return runtime.start(runtime.program(), "cases", device=where, given=text)

    outcomes = launches.through(start, requests)
    assert [outcome["error"] for outcome in outcomes if "error" in outcome] == []
    return outcomes


def test_the_language_gives_what_dotnet_does(tmp_path):
    explained = test_language.built("Release")[1]
    # Without RELEASE it lacks the kernels that are for static initialisers.
    files, references = test_language.FILES, [runtime.library()]
    built = dotnet.assembly("Language", files, "Launched", references, ("-optimize+",))
    dll = shutil.copy(built, tmp_path)
    runtime.compile_kernels([dll], tmp_path / "Language.kernels", ["cpu"], optimise=False)
    inputs, cases = test_language.INPUTS, test_language.CASES
    blank = np.zeros((len(inputs), test_language.WIDTH), np.int64)
    common = {"assembly": dll, "grid": [3], "block": [32]}
    common["arguments"] = [launches.encode(inputs, True), launches.encode(blank, False)]
    outcomes = launch_all([common | {"kernel": f"Cases.Run<{case}>"} for case in cases])
    for case, outcome in zip(cases, outcomes, strict=True):
        got = launches.decode(outcome["arguments"][1])
        assert not (wrong := test_language.disagreements(case, inputs, got, *explained[case])), (
            wrong
        )


@pytest.fixture(scope="module")
def ten_kernels(tmp_path_factory):
    source = runtime.HERE.parents[1] / "benchmarks/suite/Kernels.cs"
    runtime.compile_kernels([source], folder := tmp_path_factory.mktemp("ten"))
    # The emulated GPU takes only PTX, which so gets the keys that a real one meets in a cubin.
    manifest = json.loads((folder / "manifest.json").read_text())
    for kernel in manifest["kernels"]:
        files = kernel["variants"][0]["stages"][0]["code"]["nvvm"]
        by_format = {file["format"]: file for file in files}
        by_format["ptx"]["details"] = by_format["cubin"]["details"]
    (folder / "manifest.json").write_bytes(sealed(manifest))
    return folder


@pytest.mark.parametrize("where", runtime.DEVICES)
def test_the_benchmark_kernels_give_what_numpy_does(ten_kernels, where):
    problems = {suite.csharp_name(name): make("test") for name, make in suite.CASES.items()}
    requests = [
        {"folder": str(ten_kernels), "kernel": name, "grid": each.grid, "block": each.block}
        | {"arguments": [launches.encode(np.asarray(value), True) for value in each.arguments]}
        for name, each in problems.items()
    ]
    for problem, outcome in zip(problems.values(), launch_all(requests, where), strict=True):
        problem.check([each and launches.decode(each) for each in outcome["arguments"]])
