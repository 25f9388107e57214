"""Which outside tests are run, and which of upstream's are known not to apply."""

from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent


class Project(NamedTuple):
    title: str
    package: str
    """The folder of its Python sources, by which a checkout is known."""
    within: str = ""
    """The folder of its repository that has that one."""
    depth: int = 1
    """How many of the last folders of `package` are part of its name."""


PROJECTS = {
    "triton": Project("Triton", "test", "python"),
    "liger": Project("Liger-Kernel", "src/liger_kernel"),
    "vllm": Project("vLLM", "vllm"),
    "sglang": Project("SGLang", "sglang", "python"),
    "unsloth": Project("Unsloth", "unsloth"),
    "helion": Project("Helion", "helion"),
    "fla": Project("flash-linear-attention", "fla"),
    "aiter": Project("aiter", "aiter/ops/triton", depth=3),
}


class Suite(NamedTuple):
    project: str
    paths: list[str]
    """In the checkout, or absolute for cases of our own."""
    folder: str = "."
    """Where in the checkout pytest runs. Suites that share this, and their options, share a session."""
    options: tuple[str, ...] = ()
    traces: bool = False
    """Whether torch traces its code. That sees through a pretended device, so a simulator gets plain CPU tensors."""


def _own(project, name):
    return Suite(project, [str(HERE / f"{name}_cases.py")], options=("--noconftest",))


def upstream(*paths):
    return Suite("triton", list(paths), options=("--device", "{device}"))


_LIGER = (
    "rms_norm layer_norm group_norm poly_norm dyt fused_add_rms_norm geglu swiglu relu_squared softmax sparsemax "
    "rope qwen2vl_mrope llama4_rope cross_entropy fused_linear_cross_entropy jsd fused_linear_jsd kl_div tvd"
)
_VLLM = """
    test_triton_utils jit_monitor/test_hooks model_executor/test_jit_warmup
    model_executor/test_jit_warmup_triton_launcher model_executor/test_triton_dispatcher
    kernels/attention/test_triton_unified_attention kernels/attention/test_triton_decode_attention
    kernels/attention/test_triton_prefill_attention kernels/attention/test_prefix_prefill
    kernels/attention/test_pack_unpack_triton
    kernels/moe/test_batched_moe kernels/moe/test_triton_moe_no_act_mul kernels/moe/test_block_int8
    lora/test_punica_ops
"""
_EXPERTS = "fused_moe fused_moe_wn16 fused_shared_expert_alignment naive_block_assignment_moe".split()
_AS_VLLM = ("--noconftest", "-p", "outside.vllm_platform", "-p", "tests.jit_monitor.conftest")
_GLUON_TUTORIALS = """
    01-intro.py 02-layouts.py 03-async-copy.py 04-tma.py 05-wgmma.py 06-tcgen05.py 07-persistence.py
    08-warp-specialization.py 09-tma-gather-scatter.py 10-tcgen05-copy.py 11-tcgen05-mma-scaled.py
    12-cluster-launch-control.py 13-conv-im2col.py 14-multicta.py
""".split()
_FLA = "gdn delta gla retention hgrn solve_tril attn"

SUITES = {
    "unit": upstream("test/unit"),
    "kernels": upstream("tests")._replace(folder="triton_kernels"),
    "gluon": upstream("test/gluon/test_core.py", "test/gluon/test_lowerings.py"),
    "gluon-tutorials": Suite("triton", _GLUON_TUTORIALS, "tutorials/gluon"),
    "tutorials": _own("triton", "tutorial"),
    "attention": Suite("triton", ["tutorials/06-fused-attention.py"], options=("--noconftest",)),
    "liger": Suite("liger", [f"test/transformers/test_{name}.py" for name in _LIGER.split()]),
    "compiled": _own("liger", "compiled")._replace(traces=True),
    "vllm": Suite("vllm", [f"tests/{name}.py" for name in _VLLM.split()], options=_AS_VLLM),
    "experts": Suite("vllm", [f"tests/kernels/moe/test_moe.py::test_{name}" for name in _EXPERTS], options=_AS_VLLM),
    "warmup": _own("vllm", "warmup")._replace(options=_AS_VLLM),
    "sglang": _own("sglang", "sglang"),
    "unsloth": _own("unsloth", "unsloth"),
    "helion": _own("helion", "helion")._replace(traces=True),
    "aiter": _own("aiter", "aiter"),
    "fla-gluon": _own("fla", "fla_gluon"),
    "fla": Suite("fla", [f"tests/ops/test_{name}.py" for name in _FLA.split()]),
}

PARTS_OF_UNIT = {
    **{
        name: upstream(f"test/unit/language/test_{name}.py")
        for name in "core standard random block_pointer tensor_descriptor conversions tuple matmul pipeliner".split()
    },
    "autotuner": upstream("test/unit/runtime/test_autotuner.py"),
}

LEFT = {
    "calls upstream's C++ bindings": """
        test_specialize test_link test_irsource test_bindings test_plugin test_dialect_plugin test_custom_ops
        test_no_torch_dispatch test_interpreter test_filecheck_negative
    """,
    "tests upstream's translator to Gluon": "test_triton_to_gluon test_slice_kernel test_stable_toposort",
    "tests upstream's own test runner": "test_driver:_compile_warmup test_driver:Missing test_driver:Error:\\s_",
    "reads private parts of upstream's Python": """
        test_driver:ImportError test_is_lazy test_build test_utils test_interpreter_implicit_cvt_bool
        test_module_load_unload:__del__|module test_cache_closure_shadows_global:KeyError
        test_async_compile:device_caches test_async_compile_mock:device_caches test_async_compile_error:device_caches
        test_loop_carry_discovery_avoids_exponential_revisits
        test_prune_configs_fractional_top_k_after_early_prune:warmup
    """,
    "needs upstream's floating-point sanitizer": "test_libdevice_cuda:equal triton_kernels/test_tensor:fpsan",
    "is written in upstream's TTGIR or LLVM, or reads its remarks, reproducers or files": """
        test_override_ttgir test_compile_only_ws_cluster_barrier_shared_memory test_compile_only_packed_arith_chains
        test_warp_specialize_basic_ir test_warpgroup_reduction test_ttgir_to_asm test_perf_warning test_reproducer
        test_inspection test_version_info test_nvidia_tool test_linked_function_preserves_denorms:unterminated
        test_atomic_poll_no_timeout_uses_no_shared_memory:shared
    """,
    "expects an error for what Tritium accepts": """
        test_call:err_msg test_hooks:has_exception test_pointer_arguments:RAISE test_typeconvert_upcast:RAISE
        test_min_dot_size:RAISE test_return_in_while:RAISE test_power_of_two_shapes:RAISE
        test_power_of_two_shapes_2:RAISE test_1d_tma_descriptor_exception:RAISE test_2d_tma_descriptor_exception
        test_constexpr_min_error:RAISE test_constexpr_max_error:RAISE test_invalid_constexpr_fn:RAISE
        test_cache_builtin_as_global:RAISE test_cache_closure:RAISE test_local_does_not_shadow_global:RAISE
        test_fp8_support:NOT test_err_histogram_non_32bit_int:RAISE test_math_member_fn_rejects_fp16:RAISE
        test_tuple_assignment_rejects_starred_target:RAISE test_topk_invalid_k:RAISE
        test_atomic_poll_rejects_tensor_pointer
    """,
    "expects upstream's wording of an error": """
        test_err_in_binary_op test_err_in_binary_operator test_err_in_builtin test_err_in_nested_call
        test_err_in_unary_op test_err_static_assert test_dot_scaled_shape_verification test_unused_result
        test_returns_branched_on_non_constexpr test_preload:specialisation test_kernel_global_var_change:global
        test_conflicting_global_in_inner_function:global test_const:Wrong test_topk_invalid_k:cause
        test_err_constexpr_and_do_not_specialize:Regex
    """,
    "expects what Tritium does otherwise on purpose": """
        test_print:delta test_passing_tuple_to_make_tensor_descriptor:static
        test_remote_cache_manager_get_group_rejects_missing_child:None
    """,
    "replaces parts of upstream's JITFunction or AsyncCompileMode with mocks": """
        test_triton_key_derivation_applies_wrappers_and_runtime_options:assignment
        test_triton_key_derivation_covers_autotune_configs_and_jit_identity:assignment
        test_registered_warmup_overlaps_kernels_and_runtime_stays_serial:setter
        test_failed_parallel_warmup_does_not_leak_into_runtime:submit
    """,
    "is in code for Meta's fork of Triton": "test_name:tlx",
    "is in Helion's backend for Gluon, or in its own tests": "test_name:/gluon_ test_name:_testing/",
}
"""Expected failures by cause: a file or a function, and after a colon a pattern that the message must have.

These cases still run, and count as failures.
"""
