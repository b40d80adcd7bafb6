"""The sample's operators, written in PyTorch. They too compute in f32 and round once."""

import torch
from torch.nn import functional


def rms_norm(x, w):
    return functional.rms_norm(x, w.shape, w, 1e-6)


def rotary(x, cos, sin):
    (first, second), cos, sin = x.float().chunk(2, -1), cos[..., None, :], sin[..., None, :]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def swiglu(gate, up):
    return (functional.silu(gate.float()) * up).to(gate.dtype)


def cross_entropy(logits, labels):
    losses = functional.cross_entropy(
        logits.flatten(0, -2).float(), labels.flatten(), reduction="none"
    )
    return losses.view(labels.shape)
