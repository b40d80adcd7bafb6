"""What a frontend that reads Python functions shares with the runtime.

The runtime checks artifacts against a kernel's source, so both must find the same source and read
the same types from it.
"""

from gpubuild_runtime._language.names import Position, datatype_of, is_record_class
from gpubuild_runtime._loading.fingerprint import is_library
from gpubuild_runtime._loading.source import (
    Source,
    annotations_in,
    annotations_of,
    definition_in,
    enclosed,
    evaluate,
    file_lines,
    segment,
    source_of,
    vouch,
)

__all__ = [
    "Position",
    "Source",
    "annotations_in",
    "annotations_of",
    "datatype_of",
    "definition_in",
    "enclosed",
    "evaluate",
    "file_lines",
    "is_library",
    "is_record_class",
    "segment",
    "source_of",
    "vouch",
]
