"""Writes a function that repeats a launch for arguments like those that have just been checked.

It tests all that the checks would, as one expression, and hands anything else to the general path.
That makes a launch several times cheaper. Only numbers and our own names go into its source.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._device.array import INDEX_LIMIT, DeviceArray
from .._device.keep_alive import Loans
from .._device.operands import FrameworkBuffer
from .._device.streams import recording
from .._errors import ArgumentError
from .._format.datatypes import DataType, Scalar
from .._format.guards import Verdicts
from .._format.manifest import Parameter
from .._format.passing import Step, decoded
from .._language.layouts import field_names
from .arguments import FLOAT_LIMITS, described
from .general import Call, observed_into
from .members import member
from .outputs import Outputs, joined
from .views import RepeatedViews, Views

if TYPE_CHECKING:
    from .._loading.watch import Watch

reloading: list[bool] = [True] if os.environ.get("GPUBUILD_RELOAD") == "1" else []
"""Not empty while `auto_reload` is on, when every launch has to look for a newer build."""


def shortcut(
    call: Call, general: Callable[..., Any], watch: Watch | None = None
) -> Callable[..., Any] | None:
    """The function, if this kind of launch has one."""
    if not call.arrays_pick_overload or call.must_wait or call.is_captured:
        return None
    if recording or observed_into:
        return None
    writer, failures = _Writer(call), call.device._failures
    if not writer.arguments():
        return None
    if watch is not None:
        writer.tests.append(f"{writer.known(watch)}.holds()")
    if call.chose_device:
        setting = writer.known(os.environ.get("GPUBUILD_DEVICE"))
        writer.tests.append(f"{writer.known(os.environ.get)}('GPUBUILD_DEVICE') == {setting}")
    if call.loaded.plan is not None:
        writer.tests.append(
            f"{writer.known(call.loaded.plan.are_apart)}({', '.join(writer.values)})"
        )
    if call.guard is not None:
        verdicts = Verdicts(call.guard, call.geometry)
        key = "".join(f"{writer.values[slot]}, " for slot in verdicts.slots)
        writer.tests.append("not " * call.falls_back + f"{writer.known(verdicts)}[({key})]")
    launch, fallback = writer.known(call.launch), writer.known(general)
    busy = f"{writer.known(recording)} or {writer.known(reloading)}"
    if failures.defers:
        known, thread = writer.known(failures), f"{writer.known(threading.get_ident)}()"
        busy += f" or {known}.alarm[0] or ({known}.owed and {thread} in {known}.owed)"
        if call.exposes and any(operand and operand.buffer for operand in call.operands):
            busy += f" or {known}.unsettled"
        if records := call.loaded.records:
            writer.values.append(f"{writer.known(records[call.traps])}[{thread}]")
    # A plain launch on tensors is the same inside a graph as outside, and only it need not ask.
    is_plain = not call.loaded.waits and all(o is None or o.pooled for o in call.operands)
    if call.stream.handle and call.device.kind == "cuda" and not (is_plain and call.exposes):
        is_capturing = writer.known(call.device._processor.is_capturing)
        writer.tests.append(f"not {is_capturing}({writer.known(call.stream.handle)})")
    sizes = [writer.sizes.get(slot, "0") for slot in call.loaded.sized_slots]
    values = ", ".join([writer.known(call.stream.handle), *writer.values, *sizes])
    afterwards, count = writer.afterwards(), len(call.given)
    names = f"named.keys() != {writer.known(set(call.named))}" if call.named else "named"
    source = f"""
def make({", ".join(f"k{number}" for number in range(len(writer.constants)))}):
    def launch(*given, **named):
        if len(given) == {count} and not ({names} or {busy}):
            [{", ".join(f"g{k}" for k in range(count))}] = given
            try:
                is_alike = {" and ".join(writer.tests) or "True"}
            except RuntimeError:  # As from a tensor that has no memory. The general path says so.
                is_alike = False
            if is_alike:
                {"result =" if afterwards else "return"} {launch}({values})
                {afterwards}
        return {fallback}(*given, **named)
    return launch
"""
    made: Callable[..., Any] = _factory(source)(*writer.constants)
    return made


@functools.lru_cache(maxsize=512)
def _factory(source: str) -> Any:
    names: dict[str, Any] = {}
    exec(compile(source, "<gpubuild launch>", "exec"), names)
    return names["make"]


def _member(bundle: Any, step: Step) -> Any:
    try:
        return member(bundle, step)
    except ArgumentError:  # No test takes this.
        return ...


class _Writer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._asked: set[str] = set()
        self._lent: list[str] = []
        self._borrowed: list[str] = []
        self._tensors: dict[str, bool] = {}
        """Each with whether it is written."""
        self._members = {p.inside: "" for p in call.overload.parameters if p.inside}
        """The expression for each array that is inside a struct."""
        self._shapes: dict[int, list[str]] = {}
        """The expressions for each array's extents, by its parameter's position."""
        self._strides: dict[int, tuple[str, int]] = {}
        """The expression for each array's strides, and the bytes that they count in."""
        self._names: dict[int, str] = {}
        """The variable that holds each argument."""
        self.constants: list[object] = []
        self.tests: list[str] = []
        self.values: list[str] = []
        self.sizes: dict[int, str] = {}
        """The bytes of each array, by the slot of its address."""
        self._bytes: dict[int, str] = {}
        """The same by its parameter's position."""

    def known(self, constant: object) -> str:
        """The name under which the function sees an object."""
        self.constants.append(constant)
        return f"k{len(self.constants) - 1}"

    def arguments(self) -> bool:
        """Add the tests and slots of all arguments, or say that it cannot be done."""
        call, parameters = self._call, self._call.overload.parameters
        made = call.outputs.makers if call.outputs else {}
        slots: dict[int, list[str]] = {}
        for k in sorted(range(len(parameters)), key=made.__contains__):
            if call.outputs and k == min(made, default=None):
                self._outputs(call.outputs, slots)
            self.values = slots[k] = []
            is_layout = parameters[k].passing.layout_of is not None
            if not is_layout and not self._argument(k, parameters[k], k in made):
                return False
        if call.outputs and not made:
            self._outputs(call.outputs, slots)
        if call.views:
            self._views(call.views, slots)
        self.values = []
        for k in sorted(slots):
            if k in self._bytes:
                self.sizes[len(self.values)] = self._bytes[k]
            self.values += slots[k]
        return True

    def _given(self, k: int, parameter: Parameter) -> tuple[str, Any]:
        """The variable that holds a parameter's argument, and that argument as it was given."""
        call, owner = self._call, parameter.given_as
        if parameter.state is not None:
            return self.known(call.arguments[k]), call.arguments[k]
        if parameter.inside:
            return self._members[parameter.inside], call.arguments[k]
        position = [*dict.fromkeys(p.given_as for p in call.overload.declared)].index(owner)
        if position < len(call.given):
            name, value = f"g{position}", call.given[position]
        elif owner in call.named:
            name, value = f"named[{self.known(owner)}]", call.named[owner]
        else:
            value = None if parameter.passing.output else decoded(parameter.default or "")
            name = self.known(value)
        for step in parameter.passing.path:
            self.tests.append(f"type({name}) is {self.known(type(value))}")
            if type(value) in (tuple, list):
                self.tests.append(f"len({name}) == {len(value)}")
                name += f"[{step.position}]"
            elif field_names(type(value)) and not isinstance(step.fields, int):
                name = f"getattr({name}, {self.known(step.fields[step.position])})"
            else:
                name = f"{self.known(_member)}({name}, {self.known(step)})"
            value = member(value, step)
        if not name.isidentifier():
            self.tests.append(f"(a{k} := {name}) is a{k}")
        return name if name.isidentifier() else f"a{k}", value

    def _outputs(self, outputs: Outputs, slots: Mapping[int, Sequence[str]]) -> None:
        """Test the shapes of the arrays that are given, and then make the others."""
        overload, parameters = self._call.overload, self._call.overload.parameters
        assert overload.shapes is not None

        def equal(a: object, b: object) -> bool:
            self.tests.append(f"{a} == {b}")
            return True

        sizes = {}
        for k in overload.sizes:
            constant = parameters[k].passing.constant
            sizes[parameters[k].name] = self.known(decoded(constant)) if constant else slots[k][0]
        self.tests += (f"0 <= {size} < {INDEX_LIMIT}" for size in sizes.values())
        given = {parameters[k].name: extents for k, extents in self._shapes.items()}
        shapes = overload.shapes.output_shapes(self._call.name, given, sizes, equal)
        for k, shape in zip(outputs.positions, shapes, strict=True):
            if maker := outputs.makers.get(k):
                like = "None" if outputs.like is None else self._names[outputs.like]
                made = f"{self.known(maker.allocate)}({like}, ({''.join(f'{n}, ' for n in shape)}))"
                self.tests.append(f"{self._given(k, parameters[k])[0]} is None")
                self.tests.append(f"(m{k} := {made}) is m{k}")

    def _views(self, views: Views, slots: dict[int, list[str]]) -> None:
        """Give each array its lowest address and its layout."""
        overload = self._call.overload
        repeated = RepeatedViews(overload, views, {k: self._strides[k][1] for k in views.arrays})
        forms = "".join(
            f"(({''.join(f'{n}, ' for n in self._shapes[k])}), {self._strides[k][0]}), "
            for k in views.arrays
        )
        addresses = ", ".join(slots[k][0] for k in views.arrays)
        self.tests.append(f"(v := {self.known(repeated.slots)}(({forms}), {addresses}))")
        for position, (k, layout) in enumerate(views.layouts.items(), len(overload.declared)):
            self.tests.append(f"(v{k} := v[{k}])")
            own = [f"v{k}[{slot}]" for slot in range(3 + len(layout.values))]
            slots[k][0], self._bytes[k], *slots[position] = own

    def _argument(self, k: int, parameter: Parameter, is_made: bool) -> bool:
        name, value = (f"m{k}", self._call.arguments[k]) if is_made else self._given(k, parameter)
        operand, kind, self._names[k] = self._call.operands[k], type(value), name
        if parameter.passing.constant is not None:
            self.tests.append(f"type({name}) is {self.known(kind)}")
            self.tests.append(f"{name} == {self.known(value)}")
            return True
        if parameter.kind == "value" and (narrow := parameter.passing.bits_of):
            self.tests.append(f"type({name}) is float")
            self.values.append(f"{self.known(Scalar(narrow).bits_for)}({name})")
            return kind is float
        if parameter.kind == "value":
            return self._value(name, parameter.type, value, (k, 0))
        self.tests.append(f"type({name}) is {self.known(kind)}")
        if operand is None:
            self.values += ["0"] * (1 + parameter.rank)
            return True
        seen, operand = operand, operand.original or operand
        rank, alignment = len(operand.shape), max(parameter.alignment, parameter.type.alignment)
        address, extents = f"p{k}", [f"{name}.shape[{axis}]" for axis in range(rank)]
        views, self._strides[k] = self._call.views, (f"{name}.strides", 1)
        may_be_view = k in views.kept if views else parameter.in_place and operand.pooled
        if (operand.strides is not None and not may_be_view) or (views and seen is not operand):
            return False
        if kind is DeviceArray and (views or value._form is not None):
            self.tests.append(
                f"{name}.dtype == {self.known(operand.dtype)} and {name}.ndim == {rank}"
                if views
                else f"{name}._form is {self.known(value._form)}"
            )
            self._strides[k] = f"{name}._operand.strides", 1
            self.tests.append(f"{name}._buffer.stream is {self.known(self._call.stream)}")
            self.tests.append(f"(s{k} := {name}._slots)")
            if parameter.written and self._call.device._failures.defers:
                self.tests.append(f"{'' if operand.is_exposed else 'not '}{name}._buffer.lent")
            address, *extents = (f"s{k}[{slot}]" for slot in range(rank + 1))
            if alignment > operand.dtype.alignment:
                self.tests.append(f"not {address} % {alignment}")
        elif kind is FrameworkBuffer:
            if value.stream is not self._call.stream:
                return False
            extents = [f"s{k}[{axis}]" for axis in range(rank)]
            self.tests += [
                f"{name}.stream is {self.known(value.stream)}",
                *[f"{name}.strides is None"] * (not views),
                f"{name}.dtype is {self.known(value.dtype)}",
                f"len(s{k} := {name}.shape) == {rank}",
                f"0 < {' * '.join(extents) or 1} < {INDEX_LIMIT}",
                f"not ({address} := {name}.address) % {alignment}",
            ]
        elif kind is np.ndarray and self._call.device._processor.uses_host_memory:
            self.tests += [
                f"{name}.dtype == {self.known(operand.dtype)} and {name}.ndim == {rank}",
                f"(f := {name}.flags)"
                + ".c_contiguous" * (not views)
                + " and f.writeable" * parameter.written,
                f"0 < {name}.size < {INDEX_LIMIT}",
                f"not ({address} := {self._data_of(name, value)}) % {alignment}",
            ]
        elif operand.pooled and self._follows_torch(value):
            self.tests += [
                f"{name}.dtype is {self.known(value.dtype)} and {name}.is_cuda",
                f"{name}.layout is {self.known(value.layout)} and not {name}.is_nested",
                f"{name}.get_device() == {value.get_device()}",
                *[f"{name}.is_contiguous()"] * (not (parameter.in_place or views)),
                *[f"not {name}.is_conj()"] * (operand.dtype.kind == "c"),
                f"not {name}.is_neg() and not (grad and {name}.requires_grad)",
                f"len(s{k} := {name}.shape) == {rank} and 0 < {name}.numel() < {INDEX_LIMIT}",
                f"({address} := {name}.data_ptr()) and not {address} % {alignment}",
            ]
            self._tensors[name] = parameter.written
            self._strides[k] = f"{name}.stride()", operand.itemsize
            extents = [f"s{k}[{axis}]" for axis in range(rank)]
        elif operand.stream is not self._call.stream or operand.pooled:
            return False
        elif type(value) is getattr(sys.modules.get("cupy"), "ndarray", None):
            self._follow_cupy(value)
            is_packed = "_c_contiguous" if hasattr(value, "_c_contiguous") else "flags.c_contiguous"
            self.tests += [
                f"{name}.dtype == {self.known(operand.dtype)}",
                *[f"{name}.{is_packed}"] * (not views),
                f"(d := {name}.data).device_id == {value.data.device_id}",
                f"len(s{k} := {name}.shape) == {rank} and 0 < {name}.size < {INDEX_LIMIT}",
                f"not ({address} := d.ptr) % {alignment}",
            ]
            extents = [f"s{k}[{axis}]" for axis in range(rank)]
            self._lent.append(name)
        else:
            # Only its library's export orders an array's use, and stops JAX from donating it.
            self.tests += [
                f"(o{k} := {self.known(described)}({name}))",
                *[f"o{k}.strides is None"] * (not views),
                f"o{k}.stream is {self.known(operand.stream)}",
                f"o{k}.dtype == {self.known(operand.dtype)} and len(s{k} := o{k}.shape) == {rank}",
                f"0 < o{k}.nbytes < {INDEX_LIMIT * operand.itemsize}",
                f"not ({address} := o{k}.address) % {alignment}",
                *[f"not o{k}.read_only"] * parameter.written,
            ]
            extents = [f"s{k}[{axis}]" for axis in range(rank)]
            self._strides[k] = f"o{k}.strides", 1
            self._borrowed.append(f"o{k}.owner")
        self._shapes[k], self._bytes[k] = extents, " * ".join([*extents, str(operand.itemsize)])
        if len(seen.shape) < rank:
            self.tests.append(f"{extents.pop()} == {operand.shape[-1]}")
        extents += map(str, seen.shape[rank:])
        rank = len(extents)
        if group := parameter.passing.shape:
            leading = rank - len(group.extents)
            count = " * ".join(extents[:leading]) or "1"
            self.tests += [f"{count} < {INDEX_LIMIT}"] * (leading > 1)
            extents = [count] * (parameter.rank - len(group.extents)) + extents[leading:]
        if parameter.kind == "pointer":
            extents = [" * ".join(extents) or "1"]
        self.values += [address, *extents[: parameter.rank]]
        return True

    def afterwards(self) -> str:
        """What notes the launch, keeps other libraries' memory for it, and then returns."""
        device, stream, steps = self._call.device, self._call.stream, []
        if self._call.carries_on:
            steps.append(f"{self.known(device._failures)}.unsettled = True")
        if self._tensors:
            current = self.known(self._torch_stream)
            bump = self.known(sys.modules["torch"].autograd.graph.increment_version)
            steps += (f"{name}.record_stream({current})" for name in self._tensors)
            steps += (f"{bump}({name})" for name, written in self._tensors.items() if written)
        if self._lent:
            loans = device._loans.setdefault(stream.handle, Loans(stream))
            held = self.known(loans.held)
            tests = " and ".join(f"id({name}) in {held}" for name in self._lent)
            steps.append(f"{tests} or {self.known(loans.hold)}({', '.join(self._lent)})")
        if self._borrowed:
            keep = self.known(device._keep_until_done)
            steps.append(f"{keep}({self.known(stream)}, [{', '.join(self._borrowed)}])")
        result = self._result()
        return "; ".join([*steps, f"return {result}"]) if steps or result != "result" else ""

    def _result(self) -> str:
        if not (outputs := self._call.outputs) or not outputs.positions:
            return "result"
        arrays = [
            f"{self.known(maker.hand_over)}({self._names[outputs.like or 0]}, m{k})"
            if (maker := outputs.makers.get(k)) and maker.hand_over
            else self._names[k]
            for k in outputs.positions
        ]
        plan, listed = self._call.loaded.plan, ", ".join(arrays)
        return f"{self.known(joined)}([{listed}], result)" if plan and plan.returns else listed

    def _data_of(self, name: str, array: np.ndarray[Any, Any]) -> str:
        """A NumPy array's address. NumPy's C interface keeps it just after the object's header."""
        read, header = ctypes.c_size_t.from_address, object.__basicsize__
        if (
            sys.implementation.name == "cpython"
            and read(id(array) + header).value == array.ctypes.data
        ):
            return f"{self.known(read)}(id({name}) + {header}).value"
        return f"{name}.ctypes.data"  # Six times as slow.

    def _follows_torch(self, tensor: Any) -> bool:
        """Test that PyTorch's current stream is still the launch's, and that nothing traces it."""
        torch, modes = sys.modules["torch"], sys.modules.get("torch.utils._python_dispatch")
        current = getattr(torch._C, "_cuda_getCurrentRawStream", None)
        in_a_mode = getattr(modes, "is_in_torch_dispatch_mode", None)
        if not (current and in_a_mode) or current(tensor.get_device()) != self._call.stream.handle:
            return False
        if "torch" not in self._asked:
            handle = self.known(self._call.stream.handle)
            self.tests.append(f"{self.known(current)}({tensor.get_device()}) == {handle}")
            self.tests += [
                f"not ({self.known(in_a_mode)}() or {self.known(torch._C._is_tracing)}())",
                f"{self.known(torch.autograd.forward_ad)}._current_level < 0",
                f"(grad := {self.known(torch.is_grad_enabled)}()) is not None",
            ]
            self._torch_stream = torch.cuda.current_stream(tensor.device)
            self._asked.add("torch")
        return True

    def _follow_cupy(self, array: Any) -> None:
        """Test that CuPy's current stream is still the one that it is now."""
        if "cupy" not in self._asked:
            current, number = sys.modules["cupy"].cuda.get_current_stream, array.data.device_id
            self.tests.append(f"{self.known(current)}({number}).ptr == {current(number).ptr}")
            self._asked.add("cupy")

    def _value(self, name: str, datatype: DataType, value: Any, place: tuple[int, int]) -> bool:
        """A number or a struct. `place` is its parameter's position, and its offset there."""
        if isinstance(datatype, Scalar) and place in self._members:
            self._members[place] = name
            self.values.append("0")
            return True
        self.tests.append(f"type({name}) is {self.known(type(value))}")
        if isinstance(datatype, Scalar):
            return self._scalar(name, datatype, type(value))
        if (twin := datatype.complex_twin) and isinstance(value, complex | np.complex64):
            return all(
                self._scalar(f"{name}.{part}", twin.part, type(value.real))
                for part in ("real", "imag")
            )
        if type(value) is dict:
            self.tests.append(f"{name}.keys() == {self.known(set(value))}")
        elif isinstance(value, tuple):
            self.tests.append(f"len({name}) == {len(value)}")
        elif labels := field_names(type(value)):
            items = self.known(lambda own: [getattr(own, label) for label in labels])
            self.tests.append(f"(r{len(self.tests)} := {items}({name}))")
            name, value = f"r{len(self.tests) - 1}", [getattr(value, label) for label in labels]
        else:
            return False
        for number, field in enumerate(datatype.fields):
            key = field.name if type(value) is dict else number
            member, inner = f"{name}[{self.known(key)}]", (place[0], place[1] + field.offset)
            if field.count is not None or not self._value(member, field.type, value[key], inner):
                return False
        return True

    def _scalar(self, name: str, scalar: Scalar, kind: type) -> bool:
        if kind is scalar.dtype.type or kind is bool:
            self.values.append(f"{'float' if scalar.is_float else 'int'}({name})")
        elif scalar.is_float and kind in (int, float):
            limit = self.known(min(FLOAT_LIMITS[scalar], sys.float_info.max))
            self.tests.append(f"abs({name}) < {limit}")
            self.values.append(name if kind is float else f"float({name})")
        elif scalar.is_integer and kind is int:
            self.tests.append(f"{scalar.minimum} <= {name} <= {scalar.maximum}")
            self.values.append(name)
        else:
            return False
        return True
