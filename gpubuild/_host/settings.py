"""The keys of `[tool.gpubuild]` itself, which no plugin can have as its name."""

from __future__ import annotations

from gpubuild.plugin import Option

SETTINGS = (
    Option("backends", ("nvvm", "cpu"), "The backends that every kernel is compiled with."),
    Option("optional-backends", (), "Those of `backends` that may leave out kernels they refuse."),
    Option("passes", (), "Plugins' IR passes to run on every kernel, in order."),
    Option("checked", "deferred", "Run-time checks; with true, each launch also waits for them."),
    Option("include", (), "Globs from the project's root. Only files that match are sources."),
    Option("exclude", (), "Globs from the project's root. Files that match are not sources."),
    Option("warnings", "show", "Whether a warning fails the build.", ("show", "error")),
    Option("timeout", 300, "The seconds that translating a unit or compiling a kernel may take."),
    Option("wraps", "", "The project's own build backend, when `gpubuild.backend` stands for it."),
)
