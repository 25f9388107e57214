"""Which outside tests are run, and which of upstream's are known not to apply."""

from pathlib import Path

HERE = Path(__file__).parent

UPSTREAM = {
    **{
        name: f"test/unit/language/test_{name}.py"
        for name in "core standard random block_pointer tensor_descriptor conversions tuple matmul pipeliner".split()
    },
    "autotuner": "test/unit/runtime/test_autotuner.py",
}
"""Relative to the `python` folder of a Triton 3.6 checkout."""

LIGER = [
    f"test/transformers/test_{name}.py"
    for name in (
        "rms_norm layer_norm group_norm poly_norm dyt fused_add_rms_norm geglu swiglu relu_squared softmax sparsemax "
        "rope qwen2vl_mrope llama4_rope cross_entropy fused_linear_cross_entropy jsd fused_linear_jsd kl_div tvd"
    ).split()
]

SUPPORT_MODULES = {
    "triton._internal_testing": "triton/_internal_testing.py",
    "triton.tools.mxfp": "triton/tools/mxfp.py",
}
"""Upstream's test-support modules, which are loaded from the checkout."""

LEFT = {
    "test_call": "expects an error for tensors as arguments of a `noinline` function, which work",
    "test_hooks": "expects 100 pipeline stages to run out of shared memory; the kernel runs",
    "test_override_ptx": "its PTX takes upstream's hidden scratch parameter",
    "test_override_ttgir": "its IR is written with upstream's layouts",
    "test_passing_tuple_to_make_tensor_descriptor": "asserts that an argument of 1 has changed its type to constexpr",
}
"""Test functions whose failures are expected, with the reason. They still run, and count as failures."""
