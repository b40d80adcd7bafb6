"""The frontend for C# and the other languages of .NET. docs/csharp.md describes it."""

from collections.abc import Sequence

from gpubuild.plugin import Frontend, hookimpl

from ._frontend import MsilFrontend


@hookimpl
def gpubuild_frontends() -> Sequence[Frontend]:
    return [MsilFrontend()]
