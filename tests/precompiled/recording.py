"""For programs on the recording driver: what each launch was given, read by the code's own ABI."""

import contextlib
import ctypes
import json
import re
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

from cubins import section

_driver = ctypes.CDLL("libcuda.so.1")
clock = ctypes.c_float.in_dll(_driver, "milliseconds")
launches = []
behaviour = SimpleNamespace(run=lambda launch: 0)
"""`run` stands in for the kernel, and gives the driver's status."""
_modules = [None]


def parameter_sizes(code, symbol):
    """An entry point's parameters, as its PTX or the `.nv.info` section of its cubin lists them."""
    if not code.startswith(b"\x7fELF"):
        listed = code.decode().partition(f".entry {symbol}(")[2].partition(")")[0]
        found = re.findall(r"\.param .*?\.[a-z](\d+) .*?(?:\[(\d+)\])?,?$", listed, re.MULTILINE)
        return [int(bits) // 8 * int(count or 1) for bits, count in found]
    info = section(code, f".nv.info.{symbol}")
    records = re.findall(rb"\x04\x17\x0c\x00.{4}(.{8})", info, re.DOTALL)
    return [flags >> 18 for _, _, flags in sorted(struct.unpack("<HHI", each) for each in records)]


def _files():
    for manifest in Path(sys.argv[1]).glob("*/_gpubuild/manifest.json"):
        for kernel in json.loads(manifest.read_text())["kernels"]:
            for variant in kernel["variants"]:
                for file in (f for stage in variant["stages"] for f in stage["code"]["nvvm"]):
                    yield manifest.with_name(file["file"]).read_bytes(), file


@ctypes.CFUNCTYPE(ctypes.c_long, ctypes.c_void_p)
def _on_load(image):
    def is_at(code):
        pieces = range(0, len(code), 64)
        return all(
            ctypes.string_at(image + k, len(code[k : k + 64])) == code[k : k + 64] for k in pieces
        )

    _modules.append(next(((code, file) for code, file in _files() if is_at(code)), None))
    return len(_modules) - 1


@ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_long, ctypes.c_char_p, ctypes.POINTER(ctypes.c_void_p)
)
def _on_launch(config, module, name, arguments):
    if _modules[module] is None:  # The runtime's own copy.
        return 0
    code, file = _modules[module]
    *shape, stream, listed, count = struct.unpack("<7I4xQQI", ctypes.string_at(config, 52))
    attributes = [
        struct.unpack("<I4xI", ctypes.string_at(listed + 72 * k, 12)) for k in range(count)
    ]
    sizes = parameter_sizes(code, name.decode())
    raw = [ctypes.string_at(arguments[k], size) for k, size in enumerate(sizes)]
    launch = SimpleNamespace(
        name=name.decode(),
        image=code,
        code=f"{file['format']} {file['target']}",
        version=file["details"].get("description"),
        grid=tuple(shape[:3]),
        threads=shape[3],
        shared_bytes=shape[6],
        stream=stream,
        attributes=dict(attributes),
        raw=raw,
        values=[int.from_bytes(each, "little", signed=True) for each in raw],
    )
    launches.append(launch)
    return behaviour.run(launch)


for _name, _function in {"on_load": _on_load, "on_launch": _on_launch}.items():
    ctypes.c_void_p.in_dll(_driver, _name).value = ctypes.cast(_function, ctypes.c_void_p).value


def address(array):
    return array.__cuda_array_interface__["data"][0]


@contextlib.contextmanager
def refused(kind, *parts):
    try:
        yield
    except kind as error:
        assert all(part in str(error) for part in parts), str(error)
    else:
        raise AssertionError(f"no {kind.__name__} was raised")
