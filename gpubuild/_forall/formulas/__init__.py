"""Formulas over the integers that describe a loop's iterations, and their solver."""
