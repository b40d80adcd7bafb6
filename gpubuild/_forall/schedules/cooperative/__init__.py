"""Schedules in which a group of threads takes one iteration, and shares its inner loops."""
