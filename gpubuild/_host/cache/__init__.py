"""The build cache, and the digests that its keys are made of."""
