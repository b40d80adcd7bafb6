"""The switch for transformations that the tests have run on a CPU, but not yet on a GPU.

The tests turn it on. Once tests/nvvm has passed on a GPU, delete it and keep what it enables:
leftover blocks in merged kernels whose threads work together, keeping a merged block's stores
together, and loading a loop's limit before the loop.
"""

ENABLED = False
