"""The exceptions that gpubuild raises."""


class Error(Exception):
    """The base of every exception that gpubuild raises."""

    __module__ = "gpubuild"


class ArgumentError(Error, TypeError):
    """An argument has the wrong count, dtype, rank, byte order or range, or cannot be written."""

    __module__ = "gpubuild"


class LaunchError(Error):
    """A grid, block or size is past a limit, a device is missing, or its driver failed."""

    __module__ = "gpubuild"


class KernelError(Error):
    """A check failed while a kernel ran."""

    __module__ = "gpubuild"


class ArtifactError(Error):
    """A kernel's compiled code is missing, stale, damaged or of a newer format."""

    __module__ = "gpubuild"


class CompileError(Error):
    """Compiling a kernel at its first launch failed."""

    __module__ = "gpubuild"
