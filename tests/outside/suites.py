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
    "test_call": "err_msg",
    "test_hooks": "has_exception",
    "test_override_ttgir": "",
    "test_passing_tuple_to_make_tensor_descriptor": "static assertion",
    "test_pointer_arguments": "DID NOT RAISE",
    "test_typeconvert_upcast": "DID NOT RAISE",
}
"""Failures that are expected, by test function and a part of the message. docs/migrating.md gives the reasons.

These cases still run, and count as failures.
"""
