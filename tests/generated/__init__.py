"""Differential testing: seeded programs, run on a device and by an independent oracle."""
