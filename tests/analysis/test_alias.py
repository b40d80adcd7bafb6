from gpubuild import ir
from gpubuild.analysis.alias import Aliases
from ir.text import Parsed

KERNEL = Parsed("""
    kernel k(%x: global f32*, %y: global f32*, %z: global f32*, %c: bool):
        shared @tile: f32[8]
        %either: global f32* = select(%c, %x, %y)
        %x[0:i32] = 0.0:f32
        %z[0:i32] = 0.0:f32
        %either[1:i32] = 0.0:f32
        @tile[0:i32] = 0.0:f32
""")
X, Z, EITHER, TILE = ir.accesses(KERNEL.body)


def test_arguments_may_overlap_each_other_but_no_allocation():
    aliases = Aliases(KERNEL.kernel)
    assert [aliases.may_alias(X, other) for other in (Z, EITHER, TILE)] == [True, True, False]
    assert [aliases.shares_array(X, other) for other in (Z, EITHER, TILE)] == [False, True, False]


def test_noalias_still_follows_a_choice_of_pointers():
    aliases = Aliases(KERNEL.kernel, noalias=True)
    assert aliases.roots(KERNEL["%either"]) == (KERNEL["%x"], KERNEL["%y"])
    assert [aliases.may_alias(EITHER, other) for other in (X, Z, TILE)] == [True, False, False]
