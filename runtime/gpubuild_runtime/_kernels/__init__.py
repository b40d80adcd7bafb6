"""The objects that users launch."""
