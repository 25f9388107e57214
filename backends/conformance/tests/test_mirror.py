"""The path for devices with their own memory, on the CPU backend."""

import numpy as np
import pytest

from tritium.backends.conformance.device import Device
from tritium.backends.conformance.registry import variants
from tritium.backends.conformance.runner import run_variant
from tritium.backends.conformance.source import define

CASES = ("strided_tile", "unaligned_rows", "one_tensor_passed_twice", "tuples", "loads_see", "checked_mode", "tuning")


class Mirrored(Device):
    has_own_memory = True


@pytest.mark.parametrize("variant", [v for v in variants("smoke") if any(name in v.case for name in CASES)], ids=str)
def test_arrays_travel_both_ways(variant):
    run_variant(Mirrored("cpu"), variant)


@pytest.mark.parametrize("offset", [-1, 4])
def test_a_stray_write_is_seen(offset):
    kernel = define("@triton.jit\ndef kernel(out, offset):\n    tl.store(out + offset, 1)\n")
    with pytest.raises(AssertionError, match="wrote outside"):
        Mirrored("cpu").launch(kernel, 1, np.zeros(4, "int32"), offset)
