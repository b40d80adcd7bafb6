"""For frontends that read Python: importing a project's modules, and finding functions' sources.

The runtime checks artifacts against a kernel's source, so both must find the same source and read
the same types from it.
"""

from gpubuild.plugin._diagnostics import NEVER_MADE
from gpubuild_runtime._kernels.python_kernel import held_kernels
from gpubuild_runtime._language.layouts import (
    datatype_of,
    field_names,
    is_record_class,
    is_structured,
)
from gpubuild_runtime._language.names import RANKS, Position
from gpubuild_runtime._language.signatures import (
    Bindings,
    Formal,
    Signature,
    SignatureError,
    Unannotated,
    as_passed,
    field_hints,
    plain,
    signatures,
)
from gpubuild_runtime._loading.reads import UNDEFINED, is_library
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
)
from gpubuild_runtime._loading.trace import Recorder

from ._importing import LARGEST_SOURCE, Importer
from ._stand_ins import INSTALL, Absent, Undecided

__all__ = [
    "INSTALL",
    "LARGEST_SOURCE",
    "NEVER_MADE",
    "RANKS",
    "UNDEFINED",
    "Absent",
    "Bindings",
    "Formal",
    "Importer",
    "Position",
    "Recorder",
    "Signature",
    "SignatureError",
    "Source",
    "Unannotated",
    "Undecided",
    "annotations_in",
    "annotations_of",
    "as_passed",
    "datatype_of",
    "definition_in",
    "enclosed",
    "evaluate",
    "field_hints",
    "field_names",
    "file_lines",
    "held_kernels",
    "is_library",
    "is_record_class",
    "is_structured",
    "plain",
    "segment",
    "signatures",
    "source_of",
]
