"""A simulator cannot show ptxas's faults, so these check that the text which provokes them never reaches it."""

import pytest

from tritium.backends.nvidia.lowering.errata import steer_round_faults


@pytest.mark.parametrize(
    "line",
    ["abs.s16 \t%rs2, %rs1;", "neg.s16 \t%rs2, %rs1;", "abs.s32 \t%r2, %r1;", "abs.s64 \t%rd2, %rd1;"],
)
def test_a_result_that_may_wrap_is_hidden(line):
    first, second = steer_round_faults(f"\t{line}", 90).splitlines()
    assert first.strip() == line and "prmt.b32" in second and line.split()[1].strip(",") in second


@pytest.mark.parametrize("relation, bound, opposite", [("ge", "0f00000000", "ltu"), ("gt", "0fBF000000", "leu")])
def test_a_comparison_that_only_nan_fails_is_negated(relation, bound, opposite):
    lines = steer_round_faults(f"\tabs.f32 \t%r2, %r1;\n\tsetp.{relation}.f32 \t%p1, %r2, {bound};", 80).splitlines()
    assert lines[1:] == [f"\tsetp.{opposite}.f32 \t%p1, %r2, {bound};", "\tnot.pred %p1, %p1;"]


def test_other_code_is_left_alone():
    ptx = "\tabs.f32 \t%r2, %r1;\n\tsetp.ge.f32 \t%p1, %r2, 0f3F000000;\n\tneg.s32 \t%r4, %r3;"
    assert steer_round_faults(ptx, 90) == ptx
