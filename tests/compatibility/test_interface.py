"""What was released can still be called as it was."""

from pathlib import Path

from compatibility.interface import interface


def serves(new, old):
    """Whether each call that fits the old parameters fits the new ones."""
    old_order, new_order = (
        [p.rstrip("=") for p in each if p[0] not in ":*"] for each in (old, new)
    )
    return (
        new_order[: len(old_order)] == old_order
        and all(p in new or f"{p}=" in new for p in old)
        and all(p in old or p.endswith("=") or p[0] == "*" for p in new)
    )


def test_every_released_name_flag_and_setting_is_there():
    lines = Path(__file__).with_name("released.txt").read_text().splitlines()
    released = {name: parameters for name, *parameters in map(str.split, lines)}
    now = interface()
    assert [name for name in released if name not in now] == []
    assert {name: now[name] for name, old in released.items() if not serves(now[name], old)} == {}


def test_a_changed_signature_would_be_noticed():
    old = ["a", "b=", ":c="]
    assert serves(["a=", "b=", "d=", ":c=", ":e="], old)
    for new in (["b=", "a=", ":c="], ["a", "b", ":c="], ["a", "b="], ["a", "b=", ":c=", ":d"]):
        assert not serves(new, old)
