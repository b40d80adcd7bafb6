"""The errors of CUDA's runtime API, as the Python side gives them."""

import enum


class Code(enum.IntEnum):
    """CUDA's numbers. From 700 on, every later call fails in the same way until a reset."""

    INVALID_VALUE = 1
    MEMORY_ALLOCATION = 2
    INVALID_CONFIGURATION = 9
    INVALID_SYMBOL = 13
    INVALID_DEVICE_FUNCTION = 98
    NO_DEVICE = 100
    NO_KERNEL_IMAGE = 209
    INVALID_RESOURCE_HANDLE = 400
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    ASSERT = 710
    LAUNCH_FAILURE = 719
    UNKNOWN = 999


class CudaError(Exception):
    """A call's failure. A `reason` is printed, since many programs never look at the code."""

    def __init__(self, code: Code, reason: object = "") -> None:
        super().__init__(str(reason))
        self.code = code
