"""`gpubuild init`."""

from __future__ import annotations

from argparse import Namespace

from gpubuild._packaging import scaffold


def run_init(options: Namespace) -> int:
    root = options.directory
    if options.plugin:
        lines = [f"Wrote {path}" for path in scaffold.create_plugin(root, options.plugin)]
    elif any((root / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        from gpubuild._packaging.adoption import adopt

        lines = adopt(root, options.csharp) or ["The project has all that it needs already"]
    else:
        lines = [f"Wrote {path}" for path in scaffold.create(root, options.csharp)]
    print(*lines, sep="\n")
    return 0
