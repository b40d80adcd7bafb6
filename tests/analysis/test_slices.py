"""Slices, upward-exposed reads and the places that jumps go to."""

from gpubuild import ir
from gpubuild.analysis.control_flow import EXIT, Destination, exits
from gpubuild.analysis.dataflow import free_temps, upward_exposed
from gpubuild.analysis.slices import ForwardSlice, backward_slice, data_dependents
from ir.text import Parsed

K = Parsed("""
    kernel k(%x: global i32*, %a: i32, %b: i32):
        var $flag: i32
        var $set: i32
        $set = %b
        %v: i32 = %x[%a]
        %big: bool = gt(%v, 9:i32)
        block ^out:
            if %big:
                $flag = %b
                break ^out
            return
        %f: i32 = $flag
        %s: i32 = $set
        %sum: i32 = add(%f, %s)
""")


def named(*names):
    return {K[name] for name in names}


def test_backward_slices_pass_through_variables():
    assert backward_slice(K.body, [K["%f"]]) == named("%f", "$flag", "%b")


def test_forward_slices_follow_control_and_data_dependents_do_not():
    found = ForwardSlice(K.body, [K["%v"]])
    assert found.values == named("%v", "%big", "$flag", "%f", "%sum")
    assert found.labels == named("^out")
    assert data_dependents(K.body, lambda s: isinstance(s, ir.Load)) == named("%v", "%big")


def test_what_a_body_needs_from_outside():
    assert set(free_temps(K.body)) == named("%x", "%a", "%b")
    assert upward_exposed(K.body) == {}
    assert set(upward_exposed(K.body[1:])) == named("$set")


def test_exits():
    block = K.body[3]
    assert exits(block) == {EXIT}
    assert exits(*block.body) == {EXIT, Destination(K["^out"])}
