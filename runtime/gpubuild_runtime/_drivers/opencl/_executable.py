"""Compiles an OpenCL program for one device, and launches it."""

from __future__ import annotations

import math
import os
import re
import struct
import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...driver import ArtifactError, Code, Dim3, Executable, Launch, LaunchError, Program

if TYPE_CHECKING:
    from ._processor import OpenclContext

_LACKS = {
    "cl_khr_fp64": "f64 values",
    "cl_khr_int64_base_atomics": "atomic operations on 64 bits",
    "cl_khr_int64_extended_atomics": "atomic operations on 64 bits",
}
_OFFSET = struct.Struct("Q").pack


def _options(cl: Any, device: Any, program: Program) -> list[str]:
    """The compiler's options, or an error if the device lacks something that the kernel needs."""
    details, extensions = program.code[0].details, device.extensions.split()

    def refuse(need: str) -> ArtifactError:
        return ArtifactError(
            f"{program.name} cannot run here: {device.name.strip()} does not support {need}"
        )

    for extension in details["extensions"]:
        if extension not in extensions:
            raise refuse(f"{_LACKS.get(extension, 'an extension')} ({extension})")
    options = ["-cl-std=CL1.2", "-w"]
    floats, flags = device.single_fp_config, cl.device_fp_config
    if details["exact"] and not floats & flags.DENORM:
        raise refuse("subnormal f32 values, which `exact` needs")
    if floats & flags.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    elif details["exact"]:
        if "cl_khr_fp64" not in extensions:
            raise refuse("correctly rounded f32 division, which `exact` needs")
        options.append("-DGB_ROUGH_DIVISION")
    if "cl_nv_device_attribute_query" in extensions and device.address_bits == 64:
        capability = 10 * device.compute_capability_major_nv + device.compute_capability_minor_nv
        options.append(f"-DGB_PTX={capability}")
    return options


def _built(context: OpenclContext, code: Code, options: list[str]) -> Any:
    """The kernel object of some source."""
    cl, source = context.cl, code.read().decode()
    try:
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            return cl.Kernel(cl.Program(context.handle, source).build(options), code.symbol)
    except cl.Error:
        # Inline PTX is only a faster way, which NVIDIA's compiler does not promise to take.
        portable = [option for option in options if not option.startswith("-DGB_PTX")]
        if portable != options and "GB_PTX" in source:
            return _built(context, code, portable)
        raise


def _subgroups_are_warps(cl: Any, device: Any, block: Dim3) -> bool:
    """Whether a GPU puts each 32 consecutive threads of such a block into one subgroup."""
    extensions = set(device.extensions.split())
    if "cl_nv_device_attribute_query" in extensions:
        return True
    # A device that has no subgroups of 32 refuses the source. Intel's may tile other shapes.
    return (
        bool(device.type & cl.device_type.GPU)
        and extensions >= {"cl_intel_subgroups", "cl_intel_required_subgroup_size"}
        and block[0] % 32 == 0
        and block[1:] == (1, 1)
    )


def _barrier_options(platform: Any) -> list[str]:
    """PoCL gets some valid kernels with barriers wrong, by its usual method or its optimiser."""
    if not (found := re.search(r"PoCL (\d+)", platform.version, re.IGNORECASE)):
        return []
    if int(found[1]) >= 4:
        os.environ.setdefault("POCL_WORK_GROUP_METHOD", "cbs")
    else:
        warnings.warn(
            f"PoCL {found[1]} miscompiles some kernels with barriers or warp operations; "
            "use PoCL 4 or later, or the cpu device",
            RuntimeWarning,
            stacklevel=1,
        )
    return ["-cl-opt-disable"]


class OpenclExecutable(Executable):
    """A kernel on one device. The backend's `_program.py` gives the order of its arguments."""

    def __init__(self, context: OpenclContext, program: Program) -> None:
        self._context, self._name = context, program.name
        sources = {code.target: code for code in program.code if code.format == "cl"}
        tables = [code for code in program.code if code.format != "cl"]
        self._source, self._for_subgroups = sources[""], sources.get("subgroups")
        details = self._source.details
        self._lock = threading.Lock()
        """Arguments are set on the kernel object, and are taken from it by the launch."""
        self._packers = [
            None if slot.is_address else struct.Struct(slot.type.dtype.char).pack
            for slot in program.slots
        ]
        cautious = _barrier_options(context.device.platform) if details["barriers"] else []
        with context as cl:
            device, flags = context.device, cl.mem_flags
            self._options = options = _options(cl, device, program)
            try:
                self._kernel = _built(context, self._source, options + cautious)
            except cl.Error as error:
                raise ArtifactError(
                    f"the OpenCL compiler of {device.name.strip()} refuses {program.name}: {error}"
                ) from None
            info, ask = cl.kernel_work_group_info, self._kernel.get_work_group_info
            self._static_bytes = max(ask(info.LOCAL_MEM_SIZE, device), program.shared_bytes)
            # NVIDIA's answer is 256 for every kernel, and it refuses the launches that don't fit.
            if not any(option.startswith("-DGB_PTX") for option in options):
                self.max_threads = ask(info.WORK_GROUP_SIZE, device)
            copied = flags.READ_ONLY | flags.COPY_HOST_PTR
            self._buffers = [cl.Buffer(context.handle, copied, hostbuf=t.read()) for t in tables]
            if size := details["grid_bytes"]:
                self._buffers.append(cl.Buffer(context.handle, flags.READ_WRITE, size))

    @cached_property
    def _on_subgroups(self) -> Any:
        """The kernel whose warps are the hardware's, or None if the compiler will not have it."""
        assert self._for_subgroups
        with self._context as cl, suppress(cl.Error):
            return _built(self._context, self._for_subgroups, self._options)
        return None

    def _version(self, block: Dim3) -> tuple[Any, Mapping[str, Any]]:
        """The kernel object for a block shape, and its details."""
        cl, device = self._context.cl, self._context.device
        if self._for_subgroups and _subgroups_are_warps(cl, device, block) and self._on_subgroups:
            most = self._on_subgroups.get_work_group_info(
                cl.kernel_work_group_info.WORK_GROUP_SIZE, device
            )
            if self.max_threads is None or math.prod(block) <= most:
                return self._on_subgroups, self._for_subgroups.details
        return self._kernel, self._source.details

    def _hidden_arguments(
        self, details: Mapping[str, Any], block: Dim3, shared_bytes: int
    ) -> list[Any]:
        local, device = self._context.cl.LocalMemory, self._context.device
        hidden = list(self._buffers)
        sizes = [size * math.prod(block) for size in details["thread_bytes"]]
        if details["dynamic_shared"]:
            hidden += [local(max(shared_bytes + -shared_bytes % 16, 16))]
            hidden += [struct.pack("i", shared_bytes)]
        if (total := self._static_bytes + shared_bytes + sum(sizes)) > device.local_mem_size:
            raise LaunchError(
                f"cannot launch {self._name}: it needs {total} bytes of shared memory, "
                f"{sum(sizes)} of them for warp operations and sums, and the device's limit is "
                f"{device.local_mem_size}"
            )
        return hidden + [local(size) for size in sizes]

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        context, packers = self._context, self._packers
        kernel, details = self._version(block)
        hidden = self._hidden_arguments(details, block, shared_bytes)
        threads = tuple(blocks * width for blocks, width in zip(grid, block, strict=True))
        find = context.addresses.find

        def launch(stream: int, *values: Any) -> None:
            arguments: list[Any] = []
            for pack, value in zip(packers, values, strict=True):
                if pack:
                    arguments.append(pack(value))
                else:
                    # An empty array may have no buffer.
                    buffer, offset = find(value) or (None, 0)
                    arguments += (buffer, _OFFSET(offset))
            with context as cl, self._lock:
                for position, argument in enumerate(arguments + hidden):
                    kernel.set_arg(position, argument)
                queue = context.queues[stream]
                cl.enqueue_nd_range_kernel(queue, kernel, threads, block)
                queue.flush()

        return launch
