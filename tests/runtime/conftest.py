"""Stand-in devices, for what the machine's own cannot show."""

import pytest

import gpubuild as gb
from gpubuild.plugin import Driver, Processor
from gpubuild_runtime._device import discovery


class Discrete(Processor):
    """Runs the CPU's code, but has memory of its own, as a GPU has. It logs each wait."""

    description = "a stand-in for a GPU"
    dlpack_device = (2, 0)

    def __init__(self):
        self.cpu = gb.device("cpu")._processor
        self.live, self.waits, self.streams = {}, [], 0

    def load(self, program):
        return self.cpu.load(program)

    def allocate(self, size):
        self.live[address := self.cpu.allocate(size)] = size
        return address

    def free(self, address):
        del self.live[address]
        self.cpu.free(address)

    def upload(self, address, source, stream):
        self.cpu.upload(address, source, 0)

    def download(self, target, address, stream):
        self.cpu.download(target, address, 0)

    def owns(self, address):
        return any(0 <= address - start < size for start, size in self.live.items())

    def create_stream(self):
        self.streams += 1
        return self.streams

    def record_event(self, stream):
        return stream

    def wait_event(self, event, stream):
        self.waits.append((stream, event))


class DiscreteDriver(Driver):
    interface_version = 0
    backend = "cpu"

    def processors(self):
        return [Discrete(), Discrete()]


@pytest.fixture
def drivers(monkeypatch):
    """A dict of driver classes by name, which take the place of the installed ones."""
    classes, real = {}, discovery._driver_class
    gb.device("cpu")
    monkeypatch.setattr(discovery, "_driver_class", lambda kind: classes.get(kind) or real(kind))
    monkeypatch.setattr(discovery, "_opened", {"cpu": discovery._opened["cpu"]})
    monkeypatch.setattr(discovery, "_by_name", {})
    monkeypatch.setattr(discovery, "_warned", set())
    return classes


@pytest.fixture
def discrete(drivers, monkeypatch):
    """The first of two stand-in GPUs."""
    drivers["discrete"] = DiscreteDriver
    monkeypatch.setenv("GPUBUILD_DEVICE", "discrete")
    return gb.device("discrete")


@pytest.fixture(params=["cpu", "discrete", "cuda"])
def anywhere(request):
    """A device that uses NumPy arrays in place, and two that copy them."""
    return request.getfixturevalue(request.param)
