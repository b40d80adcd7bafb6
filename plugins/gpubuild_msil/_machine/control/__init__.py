"""Control flow: the order of a method's blocks, and what is known where their paths meet."""
