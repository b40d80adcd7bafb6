"""The error for a wrong call or configuration, and suggestions for misspelt names."""

from collections.abc import Iterable


class ConfigError(Exception):
    """The call, the configuration or the installed plugins are wrong, rather than the sources."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    import difflib

    names = sorted(known)
    if nearest := difflib.get_close_matches(word.lower().replace("_", "-"), names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The choices are {', '.join(map(repr, names))}." if names else "There are none."
