"""Splits a kernel into stages, and writes the plan by which the host launches them."""
