"""Sets the operators of samples/operators beside PyTorch's own. See `__main__`."""
