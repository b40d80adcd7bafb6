"""What `gpubuild.torch` and `gpubuild.jax` share. It imports no framework and no compiler."""
