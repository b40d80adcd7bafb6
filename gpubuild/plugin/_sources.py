"""Reading a source file as its compiler would."""

from __future__ import annotations

import codecs
from pathlib import Path


def read_source(path: Path, errors: str = "replace") -> str:
    """A file's text: UTF-8, or UTF-16 after a byte-order mark. `errors` is as for `decode`."""
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", errors)
