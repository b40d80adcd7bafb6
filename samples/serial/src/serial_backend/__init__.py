"""A backend, and its driver, which must import without the compilers: so this file is empty."""
