"""A pytest plugin that lets vLLM's kernel tests run from its sources, without its C++ extension or its `conftest.py`.

vLLM takes the device that torch shows it, real or simulated, for its CUDA platform. The few C++ operators that surround
its Triton kernels are written in torch here, and a case that needs another is skipped.
"""

import importlib
import importlib.util
import os
import sys
from types import ModuleType

import pytest
import torch

from .plugin import settings

_EXTENSION = "vllm._C_stable_libtorch"


def _local(chosen, expert_map):
    """The number of each chosen expert on this device, or -1."""
    return chosen.long() if expert_map is None else torch.where(chosen < 0, -1, expert_map[chosen.long()].long())


def _sort_by_expert(chosen, experts, block, order, owners, length, expert_map=None, places=None):
    """Lists each expert's tokens, in whole blocks. The tests capture graphs, so it never waits for the device."""
    assert places is None
    local = _local(chosen, expert_map).flatten()
    owner, tokens = torch.where(local < 0, experts, local).sort(stable=True)
    firsts = torch.searchsorted(owner, torch.arange(experts + 1, device=local.device))
    ends = (-(-firsts.diff() // block)).cumsum(0)
    rank = torch.arange(len(local), device=local.device) - firsts[owner]
    place = torch.where(owner < experts, torch.nn.functional.pad(ends, (1, 0))[owner] * block + rank, len(order))
    order.copy_(tokens.new_full((len(order) + 1,), len(local)).scatter_(0, place, tokens)[:-1])
    of_block = torch.searchsorted(ends, torch.arange(len(owners), device=local.device), right=True)
    owners.copy_(torch.where(of_block < experts, of_block, -1))
    length.copy_(ends[-1:] * block)


def _sum_over_experts(parts, out, chosen=None, expert_map=None):
    if chosen is not None:  # Nothing has written the parts of another device's experts.
        parts = torch.where(_local(chosen, expert_map)[..., None] < 0, 0, parts)
    out.copy_(parts.sum(1, dtype=torch.float32))


def _choose_experts(weights, chosen, places, scores, renormalize, bias=None, is_padding=None):
    assert bias is None and is_padding is None
    best = scores.float().softmax(1).topk(chosen.shape[1])
    weights.copy_(best.values / best.values.sum(1, keepdim=True) if renormalize else best.values)
    chosen.copy_(best.indices)


def _silu_and_mul(out, x):
    gate, up = x.chunk(2, -1)
    out.copy_(torch.nn.functional.silu(gate) * up)


def _stand_in_for_the_extension():
    sys.modules[_EXTENSION] = ModuleType(_EXTENSION)
    limit = importlib.import_module("triton.compiler").max_shared_mem
    torch.ops._C_cuda_utils.get_max_shared_memory_per_block_device_attribute = limit
    for feature in ("fp4", "fp8", "block_fp8"):
        setattr(torch.ops._C, f"cutlass_scaled_mm_supports_{feature}", lambda capability: False)
    torch.ops._C.silu_and_mul = _silu_and_mul
    torch.ops._moe_C.moe_align_block_size = _sort_by_expert
    torch.ops._moe_C.topk_softmax = _choose_experts
    torch.ops._moe_C.moe_sum = _sum_over_experts


os.environ["TORCHDYNAMO_DISABLE"] = "1"  # The references call activations that vLLM would otherwise compile.
platforms = importlib.import_module("vllm.platforms")
platforms.builtin_platform_plugins = {"cuda": lambda: "vllm.platforms.cuda.CudaPlatform"}
if importlib.util.find_spec(_EXTENSION) is None:
    _stand_in_for_the_extension()
vars(torch.accelerator).setdefault("empty_host_cache", lambda: None)  # vLLM pins a later torch than 2.11.
if not hasattr(torch.Stream, "is_capturing"):
    torch.cuda.Stream.is_capturing = lambda stream: torch.cuda.is_current_stream_capturing()
    torch.accelerator.current_stream = torch.cuda.current_stream
if settings.on_cpu:  # torch's dispatcher, and the operators that it calls, know where pretended tensors are.
    platforms.current_platform.dispatch_key = "CPU"
    importlib.import_module("vllm.utils.torch_utils").PIN_MEMORY = False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except AttributeError as error:
        if str(error).startswith("'_OpNamespace'"):
            pytest.skip(f"needs vLLM's C++ extension: {error}")
        raise


@pytest.fixture
def default_vllm_config():
    from vllm.config import VllmConfig, set_current_vllm_config

    with set_current_vllm_config(config := VllmConfig()):
        yield config


@pytest.fixture
def workspace_init():
    from vllm.v1.worker import workspace

    workspace.init_workspace_manager(torch.device("cuda", 0))
    yield
    workspace.reset_workspace_manager()


@pytest.fixture(autouse=True)
def reset_default_device():
    yield
    torch.set_default_device(None)
