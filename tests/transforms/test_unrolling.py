"""Full unrolling, and unroll and jam, which is thread coarsening for loops."""

from dataclasses import replace

from gpubuild.transforms.loops.full_unroll import unroll_fully
from gpubuild.transforms.loops.unroll_and_jam import Copy, jam
from ir.text import Parsed, assert_ir


def test_a_constant_loop_is_written_out():
    k = Parsed("""
        kernel k(%x: global i32*):
            var $k: i32
            $k = 1:i32
            loop ^0:
                %k: i32 = $k
                %end: bool = gt(%k, 5:i32)
                if %end:
                    break ^0
                %x[%k] = %k
                %next: i32 = add(%k, 2:i32)
                $k = %next
    """)
    changed = unroll_fully(k.kernel, lambda loop, count: count == 3)
    expected = """
        kernel k(%x: global i32*):
            %x[1:i32] = 1:i32
            %x[3:i32] = 3:i32
            %x[5:i32] = 5:i32
    """
    assert_ir(changed, expected)


def test_copies_share_what_their_index_does_not_reach():
    k = Parsed("""
        kernel k(%x: global f32*, %y: global f32*, %j: i32, %real: bool):
            %a: f32 = %x[0:i32]
            %b: f32 = %x[%j]
            %c: f32 = mul(%a, %b)
            %y[%j] = %c
    """)
    changed = replace(
        k.kernel,
        body=jam(
            k.body,
            [k["%j"]],
            [Copy({k["%j"]: k["1:i32"]}, {}), Copy({k["%j"]: k["2:i32"]}, {}, k["%real"])],
        ),
    )
    expected = """
        kernel k(%x: global f32*, %y: global f32*, %j: i32, %real: bool):
            %a: f32 = %x[0:i32]
            %b: f32 = %x[1:i32]
            %b#1: f32 = %x[2:i32]
            %c: f32 = mul(%a, %b)
            %c#1: f32 = mul(%a, %b#1)
            %y[1:i32] = %c
            if %real:
                %y[2:i32] = %c#1
    """
    assert_ir(changed, expected)
