"""The ways to map a loop's iterations onto threads, one strategy a module."""
