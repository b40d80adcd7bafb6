"""Reads output folders, and decides whether their artifacts match the source."""
