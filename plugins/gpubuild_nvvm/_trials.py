"""The switch for transformations that are tested, but have not been timed on a GPU.

The tests turn it on. Once the benchmarks show no loss with it, delete it and keep what it enables:
leftover blocks in merged kernels whose threads work together, keeping a merged block's stores
together, and loading a loop's limit before the loop.
"""

ENABLED = False
