"""C's pointers and storage, as the IR's arrays and offsets."""
