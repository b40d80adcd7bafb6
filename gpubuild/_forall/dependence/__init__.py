"""Dependence analysis: decides which loops run in parallel, and makes their updates safe."""
