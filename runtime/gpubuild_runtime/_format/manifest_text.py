"""A manifest as bytes, which hold their own digest."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Any

DIGEST = "sha256"


def sealed(document: Mapping[str, Any]) -> bytes:
    """The text, with the digest of the text in which that is empty."""
    text = _text({**document, DIGEST: ""})
    digest = hashlib.sha256(text).hexdigest()
    return text.replace(_entry(""), _entry(digest), 1)


def is_intact(text: bytes, document: Mapping[str, Any]) -> bool:
    """Whether a text with a digest says what it said when it was sealed."""
    digest = str(document[DIGEST])
    if hashlib.sha256(text.replace(_entry(digest), _entry(""), 1)).hexdigest() == digest:
        return True
    # git or a formatter may have changed its spacing, which does no harm.
    return hashlib.sha256(_text({**document, DIGEST: ""})).hexdigest() == digest


def _entry(digest: str) -> bytes:
    return f'"{DIGEST}": {json.dumps(digest)}'.encode()


def _text(document: Mapping[str, Any]) -> bytes:
    """JSON with a line for each kernel: indenting it all would take ten times as long."""
    head = json.dumps({key: value for key, value in document.items() if key != "kernels"})
    lines = ",\n".join(json.dumps(kernel, separators=(",", ":")) for kernel in document["kernels"])
    return f'{head[:-1]}, "kernels": [\n{lines}\n]}}\n'.encode()
