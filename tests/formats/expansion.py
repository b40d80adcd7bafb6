"""Turns cases into folders and launches. docs/contributing/formats.md says what a case holds."""

import copy
import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np

from formats import launches
from gpubuild_runtime._format.datatypes import number_type
from gpubuild_runtime._format.manifest_text import sealed

_VERSION = """
.visible .entry version{number}(
    .param .u64 out, .param .u32 p1, .param .u64 p2, .param .u32 p3, .param .u32 p4{more}) {{
    .reg .b32 %r<4>;
    .reg .b64 %rd<2>;
    ld.param.u64 %rd1, [out];
    mov.u32 %r1, {number};
    mov.u32 %r2, %nctaid.x;
    {asked};
    st.global.u32 [%rd1], %r1;
    st.global.u32 [%rd1+4], %r2;
    st.global.u32 [%rd1+8], %r3;
    ret;
}}
"""
_DAMAGE = {
    "truncate": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "flip": lambda data: data[:600] + bytes([data[600] ^ 1]) + data[601:],
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "indent": lambda data: json.dumps(json.loads(data), indent=2).encode(),
}


def flattened(cases):
    """Each of a group's `cases` has the group's keys, unless it gives its own."""
    for case in cases:
        common = {key: value for key, value in case.items() if key != "cases"}
        yield from flattened(common | each for each in case["cases"]) if "cases" in case else [case]


def array_of(given):
    """The value of `[type, number]` or `[type, nested lists]`. Numbers may be written as text."""
    return np.array(given[1], number_type(given[0]).dtype)


def _argument(given, on_device):
    if isinstance(given, list):
        return launches.encode(array_of(given), on_device)
    if isinstance(given, dict) and "tuple" in given:
        return {"tuple": [_argument(member, on_device) for member in given["tuple"]]}
    return given


def _launches(case, folder, kernel):
    """With its arrays on the device, and then, unless it is `once`, on the host."""
    keys = case.keys() & {"grid", "block", "shared", "over", "variable"}
    launch = {"folder": str(folder), "kernel": kernel} | {key: case[key] for key in keys}
    has_views = any(isinstance(each, dict) and "view" in each for each in case["arguments"])
    return [
        launch | {"arguments": [_argument(each, on_device) for each in case["arguments"]]}
        for on_device in ([True] if has_views or case.get("once") else [True, False])
    ]


def _edit(node, path, value):
    first, _, rest = path.partition("/")
    for key in range(len(node)) if first == "*" else [int(first) if first.isdigit() else first]:
        if rest:
            _edit(node[key], rest, value)
        else:
            node[key] = value


def _parameter(number, given):
    is_array = isinstance(given, dict) or isinstance(given[1], list)
    form = {"kind": "array" if is_array else "value", "rank": int(is_array), "written": is_array}
    kind = "i32" if isinstance(given, dict) else given[0]
    return {"name": f"p{number}", "type": kind, "alignment": 1, "state": None, **form}


def _damage(path, how):
    if how == "delete":
        path.unlink()
    elif how == "strip":
        subprocess.run(["strip", path], check=True)
    elif isinstance(how, list):
        text = path.read_text()
        assert how[0] in text
        path.write_text(text.replace(*how, 1))
    else:
        path.write_bytes(_DAMAGE[how](path.read_bytes()))


class Folders:
    """The built kernels with an entry for each case, and a folder for each damaged one."""

    def __init__(self, built, root):
        self._root, self._common = root, shutil.copytree(built, root / "common")
        self._manifest = json.loads((built / "manifest.json").read_text())
        self._built = {each["name"].split(".")[-1]: each for each in self._manifest["kernels"]}
        self._edited, self._count = {}, 0

    def add(self, case):
        """The launches of a case."""
        if "wheel" in case:
            return _launches(case, self._released(case["wheel"]), case["kernel"])
        case, entry = self._entry(dict(case))
        for path, value in case.get("edit", {}).items():
            _edit(entry, path, value)
        folder = self._common
        if entry not in self._built.values():
            entry["name"] = f"case{hashlib.sha256(json.dumps(entry).encode()).hexdigest()[:8]}"
            self._edited[entry["name"]] = entry
        if case.keys() & {"manifest", "code"}:
            folder = self._damaged(case, entry)
        return _launches(case, folder, entry["name"])

    def write(self):
        kernels = [*self._built.values(), *self._edited.values()]
        (self._common / "manifest.json").write_bytes(sealed(self._manifest | {"kernels": kernels}))

    def _released(self, name):
        if not (self._root / name).is_dir():
            [wheel] = Path(__file__).parents[1].glob(f"compatibility/{name}-*.whl")
            shutil.unpack_archive(wheel, self._root, "zip")
        return self._root / name / "_gpubuild"

    def _damaged(self, case, entry):
        self._count += 1
        (folder := self._root / str(self._count)).mkdir()
        code = entry["variants"][0]["stages"][0]["code"]
        for file in (file["file"] for files in code.values() for file in files):
            shutil.copy(self._common / file, folder)
            if "code" in case and (case["code"] != "strip" or file.endswith(".so")):
                _damage(folder / file, case["code"])
        (folder / "manifest.json").write_bytes(sealed(self._manifest | {"kernels": [entry]}))
        if "manifest" in case:
            _damage(folder / "manifest.json", case["manifest"])
        return folder

    def _entry(self, case):
        """The case with its arguments, and the kernel that it asks for."""
        if "operation" in case:
            count, kind = len(case["arguments"]), case["results"][0][0]
            step = ["set", count + 4, *case["operation"], *range(count)]
            case["plan"] = {
                "returns": kind,
                "registers": [0],
                "steps": [step, ["return", count + 4]],
            }
        name = case.get("kernel") or ("held" if "guard" in case else "add")
        entry = copy.deepcopy(self._built[name])
        overload = entry["variants"][0]
        if "plan" in case or "specialisations" in case:
            overload["parameters"] = [_parameter(*each) for each in enumerate(case["arguments"])]
        if "plan" in case:
            plan = {"version": 3, "returns": None, "same": [], "buffers": [], "registers": []}
            overload["plans"] = dict.fromkeys(overload["stages"][0]["code"], plan | case["plan"])
        if "specialisations" in case:
            overload["stages"][0]["slots"] = ["address", "i32", "address", "i32", "i32"]
            overload["stages"][0]["code"] = {"nvvm": [self._versions(case["specialisations"])]}
        if "guard" in case:
            overload |= {"guard": case["guard"], "fallback": self._built["fell"]["variants"][0]}
            case["arguments"] = [["i32", [0] * 4], *(["i64", each] for each in case["values"])]
        if "words" in case:
            (message,) = overload["stages"][0]["messages"]
            message |= {key: case[key] for key in case.keys() & message.keys()}
            data = b"".join(array_of(each).tobytes() for each in case["words"])
            case["arguments"] = [["u32", int(word)] for word in np.frombuffer(data, np.uint32)]
        return case, entry

    def _versions(self, specialisations):
        """A file of PTX whose versions say which they are, and what grid they were given."""
        text = ".version 7.0\n.target sm_70\n.address_size 64\n"
        for number, merged in enumerate([[1, 1, 1], *(each["merged"] for each in specialisations)]):
            merges = merged != [1, 1, 1]
            asked = "ld.param.u32 %r3, [x]" if merges else "mov.u32 %r3, 0"
            more = ", .param .u32 x, .param .u32 y" * merges
            text += _VERSION.format(number=number, more=more, asked=asked)
        digest = hashlib.sha256(text.encode()).hexdigest()
        (self._common / f"{digest}.ptx").write_bytes(text.encode())
        variants = [{"symbol": f"version{k}"} | each for k, each in enumerate(specialisations, 1)]
        file = {"file": f"{digest}.ptx", "sha256": digest, "format": "ptx", "target": "sm_70"}
        return file | {"symbol": "version0", "platform": None, "details": {"variants": variants}}
