"""Recognises reductions, and writes the code that combines the threads' partial results."""
