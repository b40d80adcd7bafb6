"""The functions that the compiler knows, and their table."""
