"""The conformance suite: its results under stock MLIR, and whether Huawei's compiler accepts its kernels."""

import pytest

from tritium.backends.ascend.passes.float64_functions import TooMuchFloat64
from tritium.backends.ascend.tests.kernels import A2, A5, needs_compiler, needs_mlir
from tritium.backends.conformance.testing import conformance_test
from tritium.tools.conformance.device import Device, Unsupported
from tritium.tools.conformance.registry import variants
from tritium.tools.conformance.runner import run_variant

pytestmark = needs_mlir

test_results = conformance_test(A2, simulate=True, groups=("memory", "atomics", "slices", "debugging"))


class Assembling(Device):
    """Also takes each kernel as far as Huawei's compiler goes without CANN."""

    def __init__(self, target, mode):
        super().__init__(target, simulate=True)
        self.mode = mode

    def launch(self, *arguments, **keywords):
        compiled = super().launch(*arguments, compile_mode=self.mode, **keywords)
        assert "hacc.entry" in compiled.asm["hivm"]
        return compiled


QUICK = {"atomics.spin_lock", "casts.large_float_to_integer", "matmuls.gathered_rows"}


@needs_compiler
@pytest.mark.parametrize(("target", "mode"), [(A2, "simd"), (A5, "simd"), (A5, "simt")])
@pytest.mark.parametrize(
    "variant",
    [pytest.param(v, id=str(v), marks=() if v.case in QUICK else pytest.mark.full) for v in variants("smoke")],
)
def test_acceptance(variant, target, mode):
    try:
        run_variant(Assembling(target, mode), variant)
    except (Unsupported, TooMuchFloat64) as reason:
        pytest.skip(str(reason))
