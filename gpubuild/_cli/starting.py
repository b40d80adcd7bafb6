"""`gpubuild init`."""

from __future__ import annotations

from argparse import Namespace

from gpubuild._host.errors import ConfigError
from gpubuild._packaging import nuget, scaffold


def run_init(options: Namespace) -> int:
    root = options.directory
    if options.feed and not options.dotnet:
        raise ConfigError("--feed applies only with --dotnet")
    if options.dotnet:
        lines = [f"Wrote {path}" for path in scaffold.create_dotnet(root, options.feed)]
        lines += [] if options.feed else [nuget.fill(root / scaffold.OWN_FEED)]
    elif options.plugin:
        lines = [f"Wrote {path}" for path in scaffold.create_plugin(root, options.plugin)]
    elif any((root / name).exists() for name in ("pyproject.toml", "setup.py", "setup.cfg")):
        from gpubuild._packaging.adoption import adopt

        lines = adopt(root, options.csharp) or ["The project has all that it needs already"]
    else:
        lines = [f"Wrote {path}" for path in scaffold.create(root, options.csharp)]
    print(*lines, sep="\n")
    return 0
