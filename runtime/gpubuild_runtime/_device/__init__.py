"""Devices, their arrays and streams, and the arrays of other libraries."""
