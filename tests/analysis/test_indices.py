"""Affine indices and their alignment."""

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alignment import Alignments
from ir.text import Parsed

STENCIL = Parsed("""
    kernel k(%x: global f32*, %n: i32, %i: i32, %j: i32):
        %here: i32 = flat_index(%i, %n, %j)
        %next: i32 = add(%i, 1:i32)
        %below: i32 = flat_index(%next, %n, %j)
        %bits: u32 = convert(%here)
        %before: u32 = add(%bits, 4294967295:u32)
        %wide: i64 = convert(%here)
""")


def test_rows_lie_an_extent_apart():
    of = Subscripts(ir.definitions(STENCIL.body)).of
    here, n = of(STENCIL["%here"]), Polynomial.of(STENCIL["%n"])
    assert of(STENCIL["%below"]) - here == n == here.coefficient(STENCIL["%i"])
    assert here.coefficient(STENCIL["%j"]) == Polynomial.of(1)


def test_constants_wrap():
    of = Subscripts(ir.definitions(STENCIL.body)).of
    assert of(STENCIL["%before"]).constant == -1
    assert of(STENCIL["%before"]).variable_part == of(STENCIL["%here"])


def test_a_wider_type_is_looked_through_only_if_asked():
    definitions, wide = ir.definitions(STENCIL.body), STENCIL["%wide"]
    assert Subscripts(definitions).of(wide) == Polynomial.of(wide)
    assert Subscripts(definitions, widening=True).of(wide) == Subscripts(definitions).of(
        STENCIL["%here"]
    )


def test_alignment_follows_arguments_products_and_loops():
    k = Parsed("""
        kernel k(%x: global f32*, %n: i32, %i: i32):
            var $k: i32
            $k = 0:i32
            loop ^0:
                %k: i32 = $k
                %at: i32 = flat_index(%i, %n, %k)
                %odd: i32 = add(%at, 1:i32)
                %next: i32 = add(%k, 8:i32)
                $k = %next
    """)

    def alignments(multiples):
        found = Alignments(k.kernel, {k[name]: factor for name, factor in multiples.items()})
        return [found.of_address(ir.Address(k["%x"], k[name])) for name in ("%k", "%at", "%odd")]

    assert alignments({}) == [4, 4, 4]
    assert alignments({"%x": 16}) == [16, 4, 4]
    assert alignments({"%x": 16, "%n": 2}) == [16, 8, 4]
