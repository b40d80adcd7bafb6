"""The passes that only NVIDIA GPUs need, and the choice of specialisations."""
