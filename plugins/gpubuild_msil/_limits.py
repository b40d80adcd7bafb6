"""The limits that keep a mistake or a damaged file from hanging a build. See docs/limits.md."""

LARGEST_SOURCE = 64 << 20
LARGEST_FILE = 512 << 20
"""Of an assembly or a PDB."""
LONGEST_NAME = 8192
DEEPEST_TYPE = 100
"""How far a signature, a nested type or a struct's members may nest."""
LARGEST_TYPE = 1000
"""The types that are named in a method's generic arguments, at any depth."""
MAX_OVERLOADS = 256
MAX_STEPS = 300_000
"""Instructions, once calls are inlined."""
MAX_STATIC_STEPS = 2_000_000
DEEPEST_CALL = 64
LONGEST_INLINE_ARRAY = 4096
"""Of one that is used as a value, since each element becomes a value of its own."""
MAX_FIELDS = 1 << 16
MAX_STORED_FIELDS = 1 << 20
"""Of a struct that stays in memory."""
LARGEST_TABLE = 64 << 20
MAX_STATIC_BYTES = 256 << 20
LARGEST_LOCAL = 512 << 10
