"""CSE, loop-invariant code motion and scalar replacement."""

from dataclasses import replace

from gpubuild.analysis.alias import Aliases
from gpubuild.transforms.cse import share_loads
from gpubuild.transforms.loops.licm import hoist_invariants
from gpubuild.transforms.loops.scalar_replacement import keep_in_registers
from ir.text import Parsed, assert_ir


def test_loads_repeat_no_earlier_access():
    k = Parsed("""
        kernel k(%x: global i32*, %y: global i32*, %i: i32):
            %a: i32 = %x[%i]
            %y[%i] = %a
            %b: i32 = %x[%i]
            %c: i32 = %y[%i]
            %x[%b] = %c
    """)
    changed = replace(k.kernel, body=share_loads(k.body, Aliases(k.kernel, noalias=True)))
    expected = """
        kernel k(%x: global i32*, %y: global i32*, %i: i32):
            %a: i32 = %x[%i]
            %y[%i] = %a
            %x[%a] = %a
    """
    assert_ir(changed, expected)


def test_a_store_that_may_alias_keeps_a_load():
    k = Parsed("""
        kernel k(%x: global i32*, %y: global i32*, %i: i32):
            %a: i32 = %x[%i]
            %y[%i] = %a
            %b: i32 = %x[%i]
            %c: i32 = %y[%i]
            %x[%b] = %c
    """)
    changed = replace(k.kernel, body=share_loads(k.body, Aliases(k.kernel)))
    expected = """
        kernel k(%x: global i32*, %y: global i32*, %i: i32):
            %a: i32 = %x[%i]
            %y[%i] = %a
            %b: i32 = %x[%i]
            %x[%b] = %a
    """
    assert_ir(changed, expected)


def test_invariants_leave_a_loop_but_a_checked_load_stays():
    k = Parsed("""
        kernel k(%x: global i32*, %n: i32, %ok: bool):
            loop ^0:
                %m: i32 = mul(%n, 4:i32)
                %first: i32 = %x[0:i32]
                check %ok, 'bad'()
                %second: i32 = %x[%m]
    """)
    changed = hoist_invariants(k.kernel)
    expected = """
        kernel k(%x: global i32*, %n: i32, %ok: bool):
            %m: i32 = mul(%n, 4:i32)
            %first: i32 = %x[0:i32]
            loop ^0:
                check %ok, 'bad'()
                %second: i32 = %x[%m]
    """
    assert_ir(changed, expected)


def test_a_running_total_stays_in_a_register():
    k = Parsed("""
        kernel k(%x: global f32*, %y: global f32*, %n: i32):
            var $k: i32
            loop ^0:
                %k: i32 = $k
                %end: bool = ge(%k, %n)
                if %end:
                    break ^0
                %old: f32 = %y[%n]
                %v: f32 = %x[%k]
                %new: f32 = add(%old, %v)
                %y[%n] = %new
                %next: i32 = add(%k, 1:i32)
                $k = %next
    """)
    changed = replace(k.kernel, body=keep_in_registers(k.body, Aliases(k.kernel, noalias=True)))
    expected = """
        kernel k(%x: global f32*, %y: global f32*, %n: i32):
            var $k: i32
            var $element: f32
            block ^0:
                %k: i32 = $k
                %end: bool = ge(%k, %n)
                if %end:
                    break ^0
                %element: f32 = %y[%n]
                $element = %element
                loop ^1:
                    %k#1: i32 = $k
                    %end#1: bool = ge(%k#1, %n)
                    if %end#1:
                        break ^1
                    %old: f32 = $element
                    %v: f32 = %x[%k#1]
                    %new: f32 = add(%old, %v)
                    $element = %new
                    %next: i32 = add(%k#1, 1:i32)
                    $k = %next
                %element#1: f32 = $element
                %y[%n] = %element#1
    """
    assert_ir(changed, expected)
