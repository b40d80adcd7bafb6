"""Cloning, simplification, dead code and jumps."""

from dataclasses import replace

from gpubuild.analysis.control_flow import EXIT, Destination
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.dead_code import eliminate_dead_code
from gpubuild.transforms.jumps import retarget
from ir.text import Parsed, assert_ir


def test_a_clone_has_its_own_temps_and_labels():
    k = Parsed("""
        kernel k(%x: global i32*, %i: i32, %j: i32):
            loop ^again:
                %v: i32 = %x[%i]
                break ^again
    """)
    changed = replace(k.kernel, body=k.body + clone(k.body, {k["%i"]: k["%j"]}))
    expected = """
        kernel k(%x: global i32*, %i: i32, %j: i32):
            loop ^again:
                %v: i32 = %x[%i]
                break ^again
            loop ^again#1:
                %v#1: i32 = %x[%j]
                break ^again#1
    """
    assert_ir(changed, expected)


def test_simplify_forwards_folds_and_shares():
    k = Parsed("""
        kernel k(%x: global i32*, %i: i32):
            var $v: i32
            $v = 2:i32
            %v: i32 = $v
            %four: i32 = mul(%v, %v)
            %a: i32 = add(%i, %four)
            %b: i32 = add(%i, %four)
            %x[%a] = %b
    """)
    changed = simplify(k.kernel)
    expected = """
        kernel k(%x: global i32*, %i: i32):
            %a: i32 = add(%i, 4:i32)
            %x[%a] = %a
    """
    assert_ir(changed, expected)


def test_dead_code_goes_unless_it_is_live_afterwards():
    k = Parsed("""
        kernel k(%x: global i32*):
            var $kept: i32
            var $lost: i32
            %a: i32 = %x[0:i32]
            %b: i32 = %x[1:i32]
            %old: i32 = atomic add(%x[2:i32], 1:i32)
            $kept = %a
            $lost = %b
    """)
    changed = replace(k.kernel, body=eliminate_dead_code(k.body, [k["$kept"]]))
    expected = """
        kernel k(%x: global i32*):
            var $kept: i32
            %a: i32 = %x[0:i32]
            %old: i32 = atomic add(%x[2:i32], 1:i32)
            $kept = %a
    """
    assert_ir(changed, expected)


def test_only_the_named_kind_of_jump_is_retargeted():
    k = Parsed("""
        kernel k(%c: bool):
            loop ^0:
                if %c:
                    continue ^0
                break ^0
    """)
    changed = replace(k.kernel, body=retarget(k.body, Destination(k["^0"]), EXIT))
    expected = """
        kernel k(%c: bool):
            loop ^0:
                if %c:
                    continue ^0
                return
    """
    assert_ir(changed, expected)
