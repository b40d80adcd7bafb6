"""Launches a generated kernel in every way that is asked for."""

import numpy as np


def outcomes(kernel, translate, shape, arguments, devices, versions):
    """For each device, and on CUDA for each of `versions`: where it ran, and the arrays after."""
    for device in devices:
        kernels = {f"on {device}": kernel}
        if versions and shape and device.kind == "cuda":
            kernels = {f"on {device} ({text})": k for text, k in versions(translate()).items()}
        for where, each in kernels.items():
            arrays = {
                name: device.to_device(value)
                for name, value in arguments.items()
                if isinstance(value, np.ndarray)
            }
            (each[shape] if shape else each)(**(arguments | arrays))
            yield where, {name: array.to_numpy() for name, array in arrays.items()}
