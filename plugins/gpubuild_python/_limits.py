"""The limits that keep a mistake from hanging a build. docs/limits.md lists them."""

from gpubuild.plugin.python import LARGEST_SOURCE as LARGEST_SOURCE

MAX_STEPS = 150_000
"""Instructions of bytecode, once calls are inlined and tuples unrolled."""
DEEPEST_CALL = 48
MAX_ATTEMPTS = 200
MAX_RANK = 6
MAX_UNROLLED = 64
MAX_UNPACKED = 1024
MAX_ITEMS = 1 << 18
"""In a tuple, with those of the tuples and records inside it."""
MAX_FIELDS = 1 << 16
LONGEST_TEXT = 1 << 16
MAX_BITS = 1 << 17
"""Of an integer that is computed at build time."""
LARGEST_TABLE = 64 << 20
DEFAULT_ROOM = 256
MAX_ROOM = 4096
"""The elements of a local array whose shape is not constant: with no bound on it, and with one."""
LARGEST_LOCAL = 512 << 10
