"""Interprets bytecode abstractly, writing IR as it goes."""
