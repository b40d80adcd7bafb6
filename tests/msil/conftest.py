"""Keeps the number of compiled kernels down."""

_ON_EVERY_DEVICE = ("KnownFaults", "Parameters.Cells", "Parameters.Mixed")


def pytest_collection_modifyitems(items):
    """Debug differs from Release only before the IR, so the CPU and CUDA are enough for most."""

    def is_needed(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        device = str(given.get("gpubuild_device", "cpu"))
        if item.path.parent.name != "msil" or device.startswith(("cpu", "cuda")):
            return True
        return "Debug" not in item.name or any(name in item.name for name in _ON_EVERY_DEVICE)

    items[:] = filter(is_needed, items)
