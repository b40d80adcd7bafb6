"""Generated statements as a tree, and the shrinking of one that fails."""

import random
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Node:
    """A statement. Each of its bodies comes with the line that opens it."""

    kind: str
    text: str = ""
    bodies: tuple = ()
    parts: tuple = ()
    """What the oracle needs of the text, already apart."""


class Dice:
    """The choices of one program's writer, which its seed decides."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def choose(self, *makers):
        return self.pick(*makers)()

    def chance(self, probability):
        return self.random.random() < probability

    def number(self):
        self.count += 1
        return self.count


def _smaller(body):
    """Each body that has one statement less, or one compound statement opened up."""
    for k, node in enumerate(body):
        if node.kind != "needed":
            yield body[:k] + body[k + 1 :]
    for k, node in enumerate(body):
        for j, (opening, inner) in enumerate(node.bodies):
            if node.kind == "if":
                yield body[:k] + inner + body[k + 1 :]
            for less in _smaller(inner):
                bodies = (*node.bodies[:j], (opening, less), *node.bodies[j + 1 :])
                yield (*body[:k], replace(node, bodies=bodies), *body[k + 1 :])


def shrink(program, fails):
    """The program with as few statements as still fail."""
    skipped = 0
    while True:
        for number, body in enumerate(_smaller(program.body)):
            if number >= skipped and fails(smaller := replace(program, body=body)):
                program, skipped = smaller, number
                break
        else:
            if not skipped:
                return program
            skipped = 0
