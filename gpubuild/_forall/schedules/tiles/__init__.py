"""Schedules in which a block takes a tile of iterations, and each thread whole iterations."""
