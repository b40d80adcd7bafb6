"""What a project says and holds: its settings, packages, sources and tuning file."""

VERSION_VARIABLE = "_GPUBUILD_PROJECT_VERSION"
"""Where a packaging hook leaves a version that pyproject.toml does not state."""
