from dataclasses import replace

from gpubuild import ir
from gpubuild.transforms.predication import Collectives, predicate
from ir.text import Parsed, assert_ir


class Votes(Collectives):
    """Shows who is active as the operand of a ballot."""

    waits_for_returned = True

    def emit(self, statement, active, uniformity):
        self.builder.emit(replace(statement, operands=(active,)))

    def anyone(self, active, body):
        return self.builder.convert(self.builder.apply("ballot", active), ir.BOOL)


class VotesOfTheLiving(Votes):
    waits_for_returned = False


def test_threads_that_return_keep_the_others_company():
    k = Parsed("""
        kernel k(%x: global u32*):
            %t: i32 = thread_idx.x()
            %late: bool = gt(%t, 5:i32)
            if %late:
                return
            %all: u32 = ballot(True:bool)
            %x[%t] = %all
    """)
    changed = predicate(k.kernel, Votes(ir.Builder(k.kernel.location)))
    expected = """
        kernel k(%x: global u32*):
            var $waiting_at: i32
            $waiting_at = 0:i32
            %t: i32 = thread_idx.x()
            %late: bool = gt(%t, 5:i32)
            if %late:
                $waiting_at = 1:i32
            %waiting_at: i32 = $waiting_at
            %0: bool = eq(%waiting_at, 0:i32)
            %all: u32 = ballot(%0)
            if %0:
                %x[%t] = %all
    """
    assert_ir(changed, expected)


def test_they_may_go_if_the_hardware_allows_it():
    k = Parsed("""
        kernel k(%x: global u32*):
            %t: i32 = thread_idx.x()
            %late: bool = gt(%t, 5:i32)
            if %late:
                return
            %all: u32 = ballot(True:bool)
            %x[%t] = %all
    """)
    changed = predicate(k.kernel, VotesOfTheLiving(ir.Builder(k.kernel.location)))
    expected = """
        kernel k(%x: global u32*):
            %t: i32 = thread_idx.x()
            %late: bool = gt(%t, 5:i32)
            if %late:
                return
            %all: u32 = ballot(True:bool)
            %x[%t] = %all
    """
    assert_ir(changed, expected)


def test_a_divergent_loop_goes_on_while_anyone_is_in_it():
    k = Parsed("""
        kernel k(%x: global u32*):
            %t: i32 = thread_idx.x()
            loop ^0:
                %v: u32 = %x[%t]
                %end: bool = eq(%v, 0:u32)
                if %end:
                    break ^0
                %all: u32 = ballot(True:bool)
                %x[%t] = %all
    """)
    changed = predicate(k.kernel, VotesOfTheLiving(ir.Builder(k.kernel.location)))
    expected = """
        kernel k(%x: global u32*):
            var $waiting_at: i32
            $waiting_at = 0:i32
            %t: i32 = thread_idx.x()
            loop ^0:
                %waiting_at: i32 = $waiting_at
                %0: bool = eq(%waiting_at, 0:i32)
                %1: u32 = ballot(%0)
                %2: bool = convert(%1)
                unless %2:
                    break ^0
                if %0:
                    %v: u32 = %x[%t]
                    %end: bool = eq(%v, 0:u32)
                    if %end:
                        $waiting_at = 1:i32
                %waiting_at#1: i32 = $waiting_at
                %3: bool = eq(%waiting_at#1, 0:i32)
                %all: u32 = ballot(%3)
                if %3:
                    %x[%t] = %all
            %waiting_at#2: i32 = $waiting_at
            %4: bool = eq(%waiting_at#2, 1:i32)
            %waiting_at#3: i32 = select(%4, 0:i32, %waiting_at#2)
            $waiting_at = %waiting_at#3
    """
    assert_ir(changed, expected)
