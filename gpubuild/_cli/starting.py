"""`gpubuild init`."""

from __future__ import annotations

from argparse import Namespace


def run_init(options: Namespace) -> int:
    from gpubuild._packaging import scaffold

    for path in scaffold.create(options.directory, options.csharp):
        print(f"Wrote {path}")
    return 0
