"""Launches as lines of JSON, which each runtime has a program to make. Run, this is Python's.

A launch has `folder`, `kernel` and `arguments`; and `grid`, `block` and perhaps `shared`, or
`over`, or neither. An argument is null, a string, `{"tuple": [...]}`, `{"view": [argument, start,
end]}`, or `type`, `shape`, `data` in base 64 and `on_device`. The outcome has `printed`, `warned`,
and either `error`, which is a kind and a message, or `results` and the `arguments` as they are
afterwards.

`variable` is the name of a state of integers, and a value to fill it with first.
"""

import base64
import contextlib
import io
import json
import sys
import warnings

import numpy as np

import gpubuild as gb


def encode(array, on_device=False):
    data = base64.b64encode(array.tobytes()).decode()
    return {"type": array.dtype.name, "shape": array.shape, "data": data, "on_device": on_device}


def decode(given):
    flat = np.frombuffer(base64.b64decode(given["data"]), given["type"])
    return flat.reshape(given["shape"]).copy()[()]


def through(start, launches):
    """The outcomes, from a function that runs a runtime's program on some text."""
    done = start("".join(json.dumps(launch) + "\n" for launch in launches))
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def _argument(given, earlier):
    if not isinstance(given, dict):
        return given
    if "tuple" in given:
        return tuple(_argument(member, earlier) for member in given["tuple"])
    if "view" in given:
        return earlier[given["view"][0]][slice(*given["view"][1:])]
    value = decode(given)
    return gb.device().to_device(value) if given["on_device"] and value.shape else value


def _encoded(value):
    return encode(value.to_numpy() if isinstance(value, gb.DeviceArray) else np.asarray(value))


def _launch(launch):
    kernel, given = gb.load(launch["folder"])[launch["kernel"]], []
    for each in launch["arguments"]:
        given.append(_argument(each, given))
    if "variable" in launch:
        kernel.variable(launch["variable"][0]).fill(launch["variable"][1])
    if "over" in launch:
        kernel = kernel.over(*launch["over"])
    elif "grid" in launch:
        more = (None, launch["shared"]) if "shared" in launch else ()
        kernel = kernel[tuple(launch["grid"]), tuple(launch["block"]), *more]
    result = kernel(*given)
    gb.device().synchronize()
    results = () if result is None else result if isinstance(result, tuple) else [result]
    arrays = [_encoded(each) if getattr(each, "shape", ()) else None for each in given]
    return {"results": [*map(_encoded, results)], "arguments": arrays}


def _serve():
    for line in sys.stdin:
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            warnings.catch_warnings(record=True, action="always") as warned,
        ):
            try:
                outcome = _launch(json.loads(line))
            except Exception as error:
                kind = next(k for k in type(error).__mro__ if k.__name__.endswith("Error"))
                outcome = {"error": [kind.__name__.removesuffix("Error"), str(error)]}
        said = {"printed": printed.getvalue(), "warned": "".join(str(w.message) for w in warned)}
        print(json.dumps(outcome | said))


if __name__ == "__main__":
    _serve()
