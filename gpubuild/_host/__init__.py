"""The build: from a project's configuration, through its plugins, to published artifacts.

Importing this package imports nothing else. Its modules need the `build` extra.
"""
