"""Memory and handles stay flat over many launches, and running out of memory is a clear error.

GPUBUILD_TEST_LAUNCHES sets how many launches each device makes; `-s` shows what grew.
"""

import gc
import os
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

USUAL_LAUNCHES = {"cpu": 2000, "cuda": 5000, "opencl": 600, "wgpu": 600}
LAUNCHES_A_ROUND = 10


@gb.kernel
def add(x: gb.Array[int], y: gb.Array[int]) -> None:
    i = gb.global_idx.x
    if i < len(y):
        y[i] += x[i]


@gb.kernel
def total(x: gb.Array[int]) -> int:
    result = 0
    for i in gb.forall(len(x)):
        result += x[i]
    return result


@gb.kernel
def grumble(x: gb.Array[int]) -> None:
    if x[0] < 0:
        print("negative")


@pytest.fixture(params=USUAL_LAUNCHES)
def each_driver(request, monkeypatch):
    try:
        found = gb.device(request.param)
    except gb.LaunchError as error:
        if os.environ.get("GPUBUILD_TEST_VENDORS") == "required" and request.param != "cuda":
            raise
        pytest.skip(f"needs an NVIDIA GPU: {error}" if request.param == "cuda" else str(error))
    monkeypatch.setenv("GPUBUILD_DEVICE", request.param)
    return found


def launch_in_every_way(device, rounds):
    ones, sums = device.to_device(np.ones(64, np.int32)), device.zeros(64, np.int32)
    on_host = np.zeros(128, np.int32)
    for done in range(1, rounds + 1):
        add[1, 64](ones, sums)
        add[1, 64](ones, on_host[:64])
        add[1, 64](ones, on_host[::2])
        add[1, 64](ones[::-1], sums)
        add[1, 64](device.zeros(64, np.int32), sums)
        add[1, 64, stream := device.stream()](ones, sums)
        device.event(stream).synchronize()
        with device.record() as steps:
            add[1, 64](ones, sums)
        steps.run()
        steps.run()
        grumble[1, 1](ones)
        assert total(sums) == 64 * 5 * done
        if device._processor.dlpack_device:
            sums.__dlpack__(max_version=(1, 0))
        yield done


def count_handles(device, monkeypatch):
    """A tally, kept up to date, of what the driver has been asked to make and not to release."""
    tally = Counter()

    def counted(owner, name, change):
        function = getattr(owner, name)

        def counting(*arguments):
            tally.update(change(*arguments))
            return function(*arguments)

        monkeypatch.setattr(owner, name, counting)

    def of_cuda(name, *_):
        made = name.endswith(("Create", "Instantiate", "Alloc", "LoadData"))
        released = name.endswith(("Destroy", "Free", "Unload")) and name != "cuGraphDestroy"
        return {"CUDA handles": made - released}

    for name, what, step in [
        ("allocate", "arrays", 1),
        ("free", "arrays", -1),
        ("create_stream", "streams", 1),
        ("destroy_stream", "streams", -1),
    ]:
        if what == "arrays" or device.kind == "opencl":
            counted(device._processor, name, lambda *_, change={what: step}: change)
    if device.kind == "cuda":
        counted(device._processor._context.api, "call", of_cuda)
    return tally


def usage(device, tally):
    device.synchronize()
    add._launchers.clear()  # It remembers a bounded number of shapes, with their streams.
    gc.collect()
    getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    found = {
        "resident KiB": pages * os.sysconf("SC_PAGESIZE") >> 10,
        "Python blocks": sys.getallocatedblocks(),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
        **tally,
    }
    # Other programs' memory counts in this, so it is left to a run that is asked for.
    if device.kind == "cuda" and "GPUBUILD_TEST_LAUNCHES" in os.environ:
        with device._processor._context as api:
            found["GPU KiB"] = -api.bindings.cuMemGetInfo()[1] >> 10
    return found


def test_nothing_grows(each_driver, monkeypatch):
    device = each_driver
    launches = int(os.environ.get("GPUBUILD_TEST_LAUNCHES", USUAL_LAUNCHES[device.kind]))
    rounds = launches // LAUNCHES_A_ROUND
    warm_up = min(rounds // 2, 600)
    monkeypatch.setattr("gpubuild_runtime._device.array._MAX_READERS", 4)
    tally = count_handles(device, monkeypatch)
    before, after = (
        usage(device, tally)
        for done in launch_in_every_way(device, warm_up + rounds)
        if done in (warm_up, warm_up + rounds)
    )
    grown = {name: after[name] - before.get(name, 0) for name in after}
    print(f"\n{device.description}, {launches:,} launches: {grown}")
    allowed = {"resident KiB": 8192, "Python blocks": 55, "streams": 4, "CUDA handles": 4}
    assert {name: n for name, n in grown.items() if n > allowed.get(name, 0)} == {}


@pytest.mark.parametrize("size", [2**50, 2**70])
def test_too_much_is_refused_and_the_device_goes_on(each_driver, size):
    attempts = [each_driver.empty, each_driver.zeros]
    if each_driver.kind != "cuda":  # There the host might try to lock all its memory.
        attempts.append(each_driver.pinned)
    for attempt in attempts:
        with pytest.raises(gb.LaunchError, match=f"out of memory: {size:,} bytes"):
            attempt(size, np.uint8)
    assert total(each_driver.to_device(np.ones(9, np.int32))) == 9


FILLING = """
import resource, numpy as np, gpubuild as gb

device, held = gb.device(), []
device.zeros(64, np.uint8).to_numpy()
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + (320 << 20), -1))
try:
    while len(held) < 4:
        held.append(device.empty(120 << 20, np.uint8))
        held[-1][:64].fill(0)
        device.synchronize()
except gb.LaunchError as error:
    print(error)
held.clear()
device.synchronize()
print(device.zeros(64, np.uint8).to_numpy().sum())
"""


@pytest.mark.parametrize("each_driver", ["cpu", "opencl", "wgpu"], indirect=True)
def test_a_device_in_the_hosts_memory_fills_up(each_driver):
    if each_driver._processor.is_gpu:
        pytest.skip("a limit on the process does not reach a GPU's memory")
    done = subprocess.run([sys.executable, "-c", FILLING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "is out of memory" in done.stdout
    assert done.stdout.endswith("\n0\n")


def test_a_gpu_fills_up(cuda):
    with cuda._processor._context as api:
        most = api.bindings.cuMemGetInfo()[1] * 6 // 10
    held = cuda.empty(most, np.uint8)
    with pytest.raises(gb.LaunchError, match=r"out of memory: .* are free"):
        cuda.empty(most, np.uint8)
    del held
    assert total(cuda.zeros(most // 4, np.int32)[:9]) == 0
