"""Launches a generated kernel in every way that is asked for."""

import numpy as np

import gpubuild as gb


def outcomes(kernel, translate, shape, arguments, devices, versions, may_fail=False):
    """For each device, and on CUDA for each of `versions`: where it ran, and the arrays after.

    With `may_fail`, a `KernelError` takes the place of the arrays.
    """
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
            try:
                (each[shape] if shape else each)(**(arguments | arrays))
                found = {name: array.to_numpy() for name, array in arrays.items()}
            except gb.KernelError as error:
                if not may_fail:
                    raise
                found = error
            yield where, found
