"""Damage to a manifest is refused with an error of ours, or changes nothing that a launch does.

The subject is the wheel of format 1, which has records, checks, state, plans and guards, for four
backends. GPUBUILD_TEST_EXAMPLES asks for that many random cases, in place of the usual few.
"""

import contextlib
import functools
import importlib
import json
import operator
import os
import platform
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import gpubuild as gb
from gpubuild_runtime._format.guards import Geometry
from gpubuild_runtime._format.guards_of_format_1 import Format1Guard
from gpubuild_runtime._format.manifest_text import sealed
from gpubuild_runtime._kernels import load as _load
from gpubuild_runtime._loading import bundle as _bundle

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"),
    reason="the wheel's native code is for Linux on x86-64",
)

[WHEEL] = Path(__file__).parents[1].glob("compatibility/formatone-*.whl")
with zipfile.ZipFile(WHEEL) as archive:
    UNSEALED = archive.read("formatone/_gpubuild/manifest.json")
SEALED = sealed(json.loads(UNSEALED))

EXAMPLES = os.environ.get("GPUBUILD_TEST_EXAMPLES")
fuzz = settings(
    max_examples=int(EXAMPLES or 60),
    derandomize=not EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def paths(value, path=()):
    members = value.items() if isinstance(value, dict) else enumerate(value)
    for key, member in members:
        yield (*path, key)
        if isinstance(member, dict | list):
            yield from paths(member, (*path, key))


PATHS = list(paths(json.loads(UNSEALED)))
ANYWHERE = st.one_of(
    st.sampled_from([path for path in PATHS if part in path])
    for part in ("kernels", "plans", "guard", "parameters", "messages", "origin", "cpu")
) | st.sampled_from([path for path in PATHS if len(path) < 4])
JUNK = st.sampled_from([None, True, -1, 0.5, float("nan"), "?", "\0", [], [[]], [None], {"?": 1}])
ANYTHING = JUNK | st.sampled_from([0, 1, 2, 7, 99, 2**31, 2**62, 10**30, "", "i64", "{0.real}", {}])
GONE = object()


def changed(text, path, new):
    """The text with one value replaced, and that value."""
    document = json.loads(text)
    holder = functools.reduce(operator.getitem, path[:-1], document)
    old = holder[path[-1]]
    if new is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = new
    return json.dumps(document).encode(), old


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    root = tmp_path_factory.mktemp("wheel")
    with zipfile.ZipFile(WHEEL) as archive:
        archive.extractall(root)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(root)
        patch.setenv("GPUBUILD_DEVICE", "cpu")
        patch.setenv("GPUBUILD_JIT", "0")
        yield importlib.import_module("formatone.kernels")


def load(package, text):
    folder = Path(package.__file__).with_name("_gpubuild")
    (folder / "manifest.json").write_bytes(text)
    _bundle._folders.pop(folder, None)
    _load._states.pop(folder, None)
    return gb.load(folder)


def launch_all(kernels):
    points = np.array([(k, 255) for k in range(4)], kernels["move"].parameters["points"].dtype)
    kernels["move"][1, 4](points, (16, 0))
    assert points.tolist() == [(k + 2, 0) for k in range(4)]
    with pytest.raises(gb.KernelError):
        kernels["move"][1, 4](points[:3], (16, 0))
    for dtype in (np.float32, np.int32):
        kernels["look_up"][1, 3](x := np.ones(3, dtype))
        assert x.tolist() == [1, 3, 9]
    assert kernels["total"](np.ones(5000, np.float32)) == 5000
    kernels["Filters.Fill"][1, (3, 2)](grid := np.zeros((2, 3), np.int32), 7)
    assert (grid == 7).all()
    kernels["count"][1, 1](out := np.zeros(1, np.int32))
    assert out[0] == 6


def test_spacing_is_no_damage(package):
    for text in (SEALED, SEALED.replace(b"\n", b"\r\n"), json.dumps(json.loads(SEALED), indent=1)):
        launch_all(load(package, os.fsencode(text)))


def test_a_flipped_digit_is_noticed(package):
    with pytest.raises(gb.ArtifactError, match=r"manifest\.json is damaged \(its digest"):
        load(package, SEALED.replace(b'"05000000"', b'"07000000"'))


def says_the_same(text):
    """Whether a text differs from the true one at most in spacing, or in having no digest."""
    document, true = json.loads(text), json.loads(UNSEALED)
    return all(document[key] == true[key] for key in true)


@fuzz
@given(st.integers(0, len(SEALED)), st.integers(0, 3) | st.integers(0, 9999), st.data())
def test_any_bytes_that_are_changed_are_noticed(package, start, length, data):
    start = data.draw(st.sampled_from([start, start % 220]))
    new = data.draw(
        st.binary(max_size=3) | st.text('0123456789 "[]{},', max_size=2).map(str.encode)
    )
    text = SEALED[:start] + new + SEALED[start + length :]
    with contextlib.suppress(gb.ArtifactError):
        launch_all(load(package, text))
        assert says_the_same(text) or b'"sha256": ' not in text


@fuzz
@given(ANYWHERE, ANYTHING | st.just(GONE))
def test_any_value_that_is_changed_is_noticed(package, path, new):
    text, old = changed(SEALED, path, new)
    if json.dumps(old) != json.dumps(new, default=repr):
        with pytest.raises(gb.ArtifactError):
            load(package, text)


@fuzz
@given(ANYWHERE, JUNK)
def test_without_a_digest_a_value_of_the_wrong_kind_never_reaches_a_launch(package, path, new):
    text, old = changed(UNSEALED, path, new)
    if type(old) is not type(new) and not (new is None and path[-1] == "state"):
        with contextlib.suppress(gb.ArtifactError):
            launch_all(load(package, text))


@fuzz
@given(ANYWHERE, ANYTHING | st.just(GONE))
def test_without_a_digest_any_value_loads_or_is_refused(package, path, new):
    """A number that could be true may be false, so nothing is launched."""
    text, _ = changed(UNSEALED, path, new)
    with contextlib.suppress(gb.ArtifactError):
        kernels = load(package, text)
        for held in (package.move, package.look_up, package.total):
            held._stored(held._folder())
        for kernel in kernels.values():
            bundle = kernel._any_bundle()
            for number, variant in enumerate(bundle.entry.overloads):
                assert all(parameter.dtype is not None for parameter in variant.parameters)
                for stage in variant.stages:
                    ask_guards(stage)
                kernel._load(bundle, number, gb.device("cpu"))


def ask_guards(stage):
    for code in stage.code.get("nvvm", ()):
        for guard in (Format1Guard(version, {}) for version in code.details.get("variants", ())):
            guard.allows_shape(geometry := Geometry((64, 64, 1), (32, 1, 1), 0, 8))
            guard.allows_values([16] * len(stage.slots), geometry)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([["loop", [["continue", 0]]], ["return", 0]], "no end"),
        ([["loop", [["block", [["break", 0]]]]], ["return", 0]], "no end"),
        ([["break", 0]], "cannot have the step"),
        ([["launch", 0, [9, 9, 9], [0]], ["return", 0]], "wrong slots"),
        ([["set", 8, "add", "i32", 1], ["return", 0]], "wrong operands"),
        ([], "no result"),
    ],
)
def test_without_a_digest_a_plan_must_be_able_to_finish(package, steps, message):
    text, _ = changed(UNSEALED, ("kernels", 4, "variants", 0, "plans", "cpu", "steps"), steps)
    with pytest.raises(gb.ArtifactError, match=message):
        load(package, text)["total"](np.ones(1, np.float32))


@pytest.mark.parametrize("name", ["../kernels.py", "/dev/zero", "..\\x", "C:x", "..", "", "a\0"])
@pytest.mark.parametrize("seal", [False, True])
def test_a_manifest_cannot_name_a_file_outside_its_folder(package, name, seal):
    path = ("kernels", 1, "variants", 0, "stages", 0, "code", "cpu", 0, "file")
    text, _ = changed(UNSEALED, path, name)
    with pytest.raises(gb.ArtifactError, match="not a file of the folder"):
        load(package, sealed(json.loads(text)) if seal else text)["count"].parameters  # noqa: B018


def test_a_damaged_code_file_is_never_loaded(package):
    [library] = Path(package.__file__).parent.glob("_gpubuild/count-*.so")
    true = library.read_bytes()
    for damage, message in [
        (lambda: library.write_bytes(true[:-1]), "digest"),
        (lambda: library.write_bytes(true.replace(b"count", b"cpunt", 1)), "digest"),
        (lambda: None, "cannot read"),
        (lambda: os.mkfifo(library), "not a plain file"),
    ]:
        library.unlink(missing_ok=True)
        damage()
        with pytest.raises(gb.ArtifactError, match=message):
            launch_all(load(package, SEALED))
    library.unlink()
    library.write_bytes(true)


def test_a_damaged_wheel_on_the_path(tmp_path):
    data = bytearray(WHEEL.read_bytes())
    start = data.index(b"_gpubuild/manifest.json") + 30
    data[start : start + 50] = bytes(50)
    (wheel := tmp_path / WHEEL.name).write_bytes(data)
    with pytest.raises(gb.ArtifactError, match="damaged"):
        gb.load(wheel / "formatone/_gpubuild")
