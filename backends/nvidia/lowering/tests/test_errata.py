"""A simulator cannot show ptxas's faults, so these check that the text which provokes them never reaches it."""

import pytest

from tritium.backends.nvidia import toolchain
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


@pytest.mark.parametrize("low", ["_", "tmp", "%r1"])
def test_the_high_word_of_a_product_is_taken_by_a_shift(low):
    ptx = steer_round_faults(f"\tmul.lo.s64 \t%rd3, %rd1, %rd2;\n\tmov.b64 \t{{{low}, %r2}}, %rd3;", 90)
    assert "mov.b64" not in ptx and "shr.u64 top, %rd3, 32; cvt.u32.u64 %r2, top;" in ptx
    assert ("cvt.u32.u64 %r1, %rd3;" in ptx) == (low == "%r1")


def test_other_code_is_left_alone():
    ptx = "\tabs.f32 \t%r2, %r1;\n\tsetp.ge.f32 \t%p1, %r2, 0f3F000000;\n\tneg.s32 \t%r4, %r3;"
    assert steer_round_faults(ptx, 90) == ptx


NEIGHBOURING_REMAINDERS = """.version 8.7
.target sm_120
.address_size 64
.visible .entry kernel(.param .u64 out) {
.reg .b32 %r<2>;
.reg .b64 %rd<8>;
ld.param.u64 %rd0, [out];
mov.u32 %r1, %ctaid.x;
mul.wide.u32 %rd1, %r1, 1024;
ld.global.v2.u64 {%rd2, %rd3}, [%rd0];
add.s64 %rd1, %rd1, %rd2;
\tadd.s64 %rd4, %rd1, 4294967296;
rem.s64 %rd6, %rd4, %rd3;
\tadd.s64 %rd5, %rd1, 4294967297;
rem.s64 %rd7, %rd5, %rd3;
st.global.v2.u64 [%rd0], {%rd6, %rd7};
}
"""


def test_neighbouring_wide_remainders_assemble():
    assert toolchain.to_cubin(steer_round_faults(NEIGHBOURING_REMAINDERS, 120), 120).startswith(b"\x7fELF")
    assert steer_round_faults(NEIGHBOURING_REMAINDERS, 90) == NEIGHBOURING_REMAINDERS


def test_a_predicated_addition_is_left_alone():
    ptx = "\n\t@p add.s64 %rd1, %rd2, 4294967296;"
    assert steer_round_faults(ptx, 120) == ptx
