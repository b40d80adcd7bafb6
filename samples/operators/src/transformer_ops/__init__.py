"""RMS norm, rotary embedding, SwiGLU and cross-entropy in bf16.

Import them from `transformer_ops.torch` or `transformer_ops.jax`.
"""
