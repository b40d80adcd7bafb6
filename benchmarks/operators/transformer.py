"""A small transformer, which learns a made-up language with whichever operators it is given.

As a program it makes one step with the operators that its argument names.
"""

import importlib
import sys
from types import SimpleNamespace
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from . import reference

NAMES = "rms_norm", "rotary", "swiglu", "cross_entropy"


class Size(NamedTuple):
    layers: int = 4
    width: int = 256
    heads: int = 4
    words: int = 1024
    batch: int = 32
    length: int = 128


def operators(whose):
    if whose == "compiled":
        return SimpleNamespace(**{name: torch.compile(getattr(reference, name)) for name in NAMES})
    return importlib.import_module("transformer_ops.torch") if whose == "ours" else reference


class Layer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.heads, width = size.heads, size.width
        self.norms = nn.Parameter(torch.ones(2, width))
        self.attend, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    def forward(self, ops, x, cos, sin):
        first, second = self.norms.bfloat16()
        q, k, v = self.attend(ops.rms_norm(x, first)).unflatten(-1, (3, self.heads, -1)).unbind(2)
        heads = (
            each.transpose(1, 2) for each in (ops.rotary(q, cos, sin), ops.rotary(k, cos, sin), v)
        )
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(ops.swiglu(*self.up(ops.rms_norm(x, second)).chunk(2, -1)))


class Transformer(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.embed, self.head = (
            nn.Embedding(size.words, size.width),
            nn.Linear(size.width, size.words),
        )
        self.layers = nn.ModuleList(Layer(size) for _ in range(size.layers))
        self.norm = nn.Parameter(torch.ones(size.width))
        half = size.width // size.heads // 2
        angles = torch.arange(size.length)[:, None] * 1e4 ** (-torch.arange(half) / half)
        self.register_buffer("angles", angles)

    def forward(self, ops, words):
        x, cos, sin = self.embed(words[:, :-1]).bfloat16(), self.angles.cos(), self.angles.sin()
        for layer in self.layers:
            x = layer(ops, x, cos, sin)
        logits = self.head(ops.rms_norm(x, self.norm.bfloat16()))
        return ops.cross_entropy(logits, words[:, 1:]).mean()


def sentences(count, size):
    """Each word is one of two that may follow the last but one, so the least loss is near log 2."""
    following = torch.randint(size.words, (size.words, 2))
    words = torch.randint(size.words, (size.length + 1, count, size.batch))
    for k in range(2, size.length + 1):
        words[k] = following[words[k - 2], torch.randint(2, (count, size.batch))]
    return words.movedim(0, -1)


def train(whose, steps, device="cuda", size=Size()):  # noqa: B008
    """The loss at each step. The weights and the data are the same in every run."""
    torch.manual_seed(0)
    ops, model, losses = operators(whose), Transformer(size).to(device), []
    optimiser = torch.optim.AdamW(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for words in sentences(steps, size).to(device):
        with torch.autocast(device, torch.bfloat16):
            loss = model(ops, words)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


if __name__ == "__main__":
    print(*train(sys.argv[1], 1), flush=True)
