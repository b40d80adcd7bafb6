"""PyInstaller runs this file for a program that imports gpubuild."""

from gpubuild._packaging.pyinstaller import collect as hook  # noqa: F401
