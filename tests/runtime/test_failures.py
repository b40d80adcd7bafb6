"""A launch does not wait, and nothing that a failed launch wrote is read without an error."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_runtime._device import failures
from runtime.conftest import Discrete, DiscreteDriver


@gb.kernel
def scatter(k: gb.Array[int], y: gb.Array[int]) -> None:
    i = gb.global_idx.x
    if i < len(k):
        y[k[i]] = 1


@gb.kernel(checked=False)
def copy(x: gb.Array[int], y: gb.Array[int]) -> None:
    y[gb.thread_idx.x] = x[gb.thread_idx.x]


@gb.kernel
def fill_row(k: gb.Array[int], grid: gb.Array2D[int]) -> None:
    row = grid[k[0]]
    for j in gb.forall(len(row)):
        row[j] = 1


@gb.kernel
def gathered(k: gb.Array[int], y: gb.Array[int]):
    total = gb.f32(0)
    for i in gb.forall(len(k)):
        total += y[k[i]]
    return total


FAULT = r"test_failures.py:\d+.*index 9 is out of bounds"


class Queued(Discrete):
    """Runs nothing until it is waited for, as the slowest of GPUs might."""

    def __init__(self):
        super().__init__()
        self.queue = []

    def load(self, program):
        executable, queue = self.cpu.load(program), self.queue
        bind = executable.bind
        executable.bind = lambda *shape: lambda *given: queue.append((bind(*shape), given))
        return executable

    def synchronize(self, stream):
        while self.queue:
            launch, given = self.queue.pop(0)
            launch(*given)

    def free(self, address):
        self.synchronize(None)
        super().free(address)

    def upload(self, address, source, stream):
        self.synchronize(None)
        super().upload(address, source, stream)

    def download(self, target, address, stream):
        self.synchronize(None)
        super().download(target, address, stream)

    def wait_event(self, event, stream):
        self.synchronize(None)

    def event_done(self, event):
        return not self.queue

    def elapsed(self, start, end):
        return 0.0


class Mapped(Queued):
    def allocate_mapped(self, size):
        self.page = np.full(size, 0xAB, np.uint8)
        return self.page.ctypes.data, self.page


@pytest.fixture
def stand_in(drivers):
    def stand_in(kind):
        drivers["queued"] = type("Driver", (DiscreteDriver,), {"processors": lambda _: [kind()]})
        return gb.device("queued")

    return stand_in


@pytest.fixture(params=[Queued, Mapped, "cuda"])
def gpu(request, stand_in):
    kind = request.param
    return request.getfixturevalue(kind) if kind == "cuda" else stand_in(kind)


def arrays(device):
    """Good indices, bad ones, and an output of 4 elements in the middle of 24."""
    good, bad = (device.to_device(np.array(k, np.int32)) for k in ([0, 2], [0, 9]))
    whole = device.zeros(24, np.int32)
    return good, bad, whole[10:14], whole


WAYS_TO_SEE = {
    "to_numpy": lambda gpu, y: y.to_numpy(),
    "a strided view": lambda gpu, y: np.asarray(y[::2]),
    "if": lambda gpu, y: bool(y[0]),
    "the device": lambda gpu, y: gpu.synchronize(),
    "the stream": lambda gpu, y: gpu._default_stream.synchronize(),
    "an event": lambda gpu, y: gpu.event().synchronize(),
    "a time": lambda gpu, y: gpu.event().seconds_since(gpu.event()),
    "DLPack": lambda gpu, y: y.__dlpack__(),
    "another device": lambda gpu, y: gb.device("cpu").to_device(y),
    "a launch on host memory": lambda gpu, y: copy[1, 4](y, np.zeros(4, np.int32)),
    "a result": lambda gpu, y: gathered(gpu.zeros(1, np.int32), y),
}


def test_every_way_to_see_the_results_raises_once(gpu):
    good, bad, y, whole = arrays(gpu)
    for see in WAYS_TO_SEE.values():  # All but the first two take the fast path.
        scatter[1, 2](bad, y)
        with pytest.raises(gb.KernelError, match=FAULT + r".*thread \(1, 0, 0\)"):
            see(gpu, y)
        scatter[1, 2](good, y)
        see(gpu, y)
    assert np.flatnonzero(whole.to_numpy()).tolist() == [10, 12]


def test_a_launch_does_not_wait_and_the_next_one_raises_what_is_known(stand_in):
    gpu = stand_in(Mapped)
    good, bad, y, _ = arrays(gpu)
    for launch in (scatter[1, 2], copy[1, 2]):
        for _ in range(4):
            scatter[1, 2](bad, y), launch(good, y)
            assert len(gpu._processor.queue) == 2
            assert not gpu.event().done
            gpu._processor.synchronize(None)
            with pytest.raises(gb.KernelError, match=FAULT):
                launch(good, y)
            assert not gpu._processor.queue


def test_a_launch_that_waits_anyway_raises_at_once(gpu):
    good, bad, y, _ = arrays(gpu)
    on_host = np.zeros(4, np.int32)
    for _ in range(3):
        for fail in (
            lambda: scatter[1, 2](bad, on_host),
            lambda: scatter[1, 2](bad.to_numpy(), y),
            lambda: gathered(bad, y),
        ):
            with pytest.raises(gb.KernelError, match=FAULT):
                fail()
    assert not on_host.any()
    assert gathered(good, gpu.to_device(np.arange(4, dtype=np.int32))) == 2


def test_on_each_kind_of_device(every_device):
    good, bad, y, whole = arrays(every_device)
    for _ in range(3):
        with pytest.raises(gb.KernelError, match=FAULT):
            scatter[1, 2](bad, y)
            assert every_device.kind != "cpu"
            y.to_numpy()
        # The row's index is checked in one stage, and used in the next.
        with pytest.raises(gb.KernelError, match=FAULT):
            fill_row(bad[1:], whole[:8].reshape(4, 2))
            every_device.synchronize()
        scatter[1, 2](good, y)
    assert np.flatnonzero(whole.to_numpy()).tolist() == [10, 12]


def test_a_command_list_does_not_wait(gpu):
    good, bad, y, _ = arrays(gpu)
    k = gpu.to_device(bad)
    with gpu.record() as steps:
        scatter[1, 2](k, y)
    assert not steps._waits
    for _ in range(2):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(steps.run).result()
        with pytest.raises(gb.KernelError, match=FAULT):
            y.__dlpack__()
    k.copy_from(good)
    steps.run()
    assert y.to_numpy().tolist() == [1, 0, 1, 0]


def test_memory_that_is_lent_never_holds_an_unreported_failure(stand_in):
    """This device cannot trap, so it has to wait."""
    gpu = stand_in(Mapped)
    good, bad, y, _ = arrays(gpu)
    ours = gpu.zeros(4, np.int32)
    for _ in range(3):
        scatter[1, 2](good, y), copy[1, 4](ours, y)
    with gpu.record() as steps:
        scatter[1, 2](bad, y)
    loan = y.__dlpack__()
    for write in (steps.run, lambda: scatter[1, 2](bad, y)):
        with pytest.raises(gb.KernelError, match=FAULT):
            write()
    for write in (lambda: copy[1, 4](ours, y), lambda: y.copy_from(ours)) * 3:
        scatter[1, 2](bad, ours)
        with pytest.raises(gb.KernelError, match=FAULT):
            write()
    del loan
    scatter[1, 2](bad, y)
    with pytest.raises(gb.KernelError):
        gpu.synchronize()


def test_a_failure_that_another_thread_finds_is_raised_in_its_own_too(gpu):
    good, bad, y, _ = arrays(gpu)
    for _ in range(3):
        scatter[1, 2](good, y)
    for then in (y.to_numpy, lambda: scatter[1, 2](good, y)):
        scatter[1, 2](bad, y)
        with ThreadPoolExecutor(1) as pool:
            assert isinstance(pool.submit(gpu.synchronize).exception(), gb.KernelError)
            pool.submit(gpu.synchronize).result()
        with pytest.raises(gb.KernelError, match=FAULT):
            then()
    worker = threading.Thread(target=scatter[1, 2], args=(bad, y))
    worker.start(), worker.join()
    with pytest.raises(gb.KernelError):
        y.to_numpy()
    assert y.to_numpy().tolist() == [1, 0, 1, 0]


def test_launches_wait_on_request_and_when_the_page_is_full(stand_in, monkeypatch):
    gpu = stand_in(Mapped)
    _, bad, y, _ = arrays(gpu)
    gpu._failures._end = failures._WORDS - 8
    with pytest.raises(gb.KernelError, match=FAULT):
        scatter[1, 2](bad, y)
    gpu._failures._end = 0
    monkeypatch.setenv("GPUBUILD_CHECKED", "1")
    scatter._launchers.clear(), scatter._loaded.clear()
    with pytest.raises(gb.KernelError, match=FAULT):
        scatter[1, 2](bad, y)


@gb.kernel(block=64)
def converge(k: gb.Array[int], y: gb.Array[int]) -> None:
    left = gb.shared(int, 1)
    if gb.thread_idx.x == 0:
        left[0] = 3
    gb.barrier()
    while left[0] > 0:
        gb.barrier()
        if gb.thread_idx.x == 0:
            y[k[1]] += 1
            left[0] -= 1
        gb.barrier()


@gb.kernel
def locked(k: gb.Array[int], y: gb.Array[int]) -> None:
    done = False
    while not done:
        if gb.atomic_cas(y, 0, 0, 1) == 0:
            gb.atomic_add(y, k[1], 1)
            gb.atomic_exchange(y, 0, 0)
            done = True


def test_threads_that_wait_for_a_failed_one_give_up(every_device):
    good, bad, y, _ = arrays(every_device)
    for launch, count in ((converge[1, 64], 3), (locked[4, 1], 4)):
        with pytest.raises(gb.KernelError, match=FAULT):
            launch(bad, y)
            every_device.synchronize()
        y.fill(0)
        launch(good, y)
        assert y.to_numpy().tolist() == [0, 0, count, 0]


PROGRAM = """
import os, time, numpy as np, gpubuild as gb

@gb.kernel
def scatter(k: gb.Array[int], y: gb.Array[int]) -> None:
    y[k[gb.global_idx.x]] = 1

gpu = gb.device({!r})
good, bad = (gpu.to_device(np.full(4096, k, np.int32)) for k in (0, 9))
"""


def errors_of(tmp_path, device, text):
    (script := tmp_path / "script.py").write_text(PROGRAM.format(device) + text)
    return subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("every_device", ["opencl", "cuda"], indirect=True)
def test_a_failure_that_nobody_looked_for_is_told_at_exit(every_device, tmp_path):
    done = errors_of(tmp_path, every_device.name, "scatter[1, 2](bad, gpu.zeros(4, np.int32))")
    assert done.stderr.count("script.py:6 in scatter: index 9 is out of bounds") == 1


@pytest.mark.parametrize(
    "text",
    [
        "import cupy; y = cupy.zeros(4, np.int32)\n"
        "for k in (good, good, good, bad): scatter[16, 256](k, y)\n"
        "try: print(y.get())\n"
        "except Exception: time.sleep(1); os._exit(3)",
        "import torch; y = torch.zeros(4, dtype=torch.int32, device='cuda')\n"
        "with gpu.record() as steps: scatter[16, 256](bad, y)\n"
        "steps.run()\n"
        "try: print(y.cpu())\n"
        "except Exception: raise SystemExit(3)",
        "y = gpu.zeros(4, np.int32); y.__cuda_array_interface__\n"
        "scatter[16, 256](bad, y)\n"
        "try: print(y.to_numpy())\n"
        "except gb.KernelError: raise SystemExit(3)",
    ],
    ids=["cupy", "torch", "lent"],
)
def test_a_failure_in_memory_that_others_read_stops_the_gpu(cuda, tmp_path, text):
    if text.startswith("import"):
        pytest.importorskip("torch" if "torch" in text else "cupy")
    done = errors_of(tmp_path, "cuda", text)
    assert (done.returncode, done.stdout) == (3, ""), done.stderr
    assert done.stderr.count("script.py:6 in scatter: index 9 is out of bounds") == 1
