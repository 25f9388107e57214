"""What `torch.compile` generates for a layer of each of several models, with its embedding and its loss, in bf16."""

from typing import Any

import torch
import transformers
from torch._inductor import config
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

from benchmarks.corpus import recorder
from benchmarks.corpus.projects import TOKENS
from benchmarks.corpus.tensors import cleared

DEVICE = "cuda"


def _launch(tuner: Any, *args: Any, stream: int, **keywords: Any) -> None:
    first, checks = len(recorder.current.case.launches), {"debug": True, "sanitize_overflow": False}
    for choice in recorder.evenly(tuner.configs):
        given, grid = tuner._interpret_args_grid(args, choice)
        options = {"num_warps": choice.num_warps, "num_stages": choice.num_stages, **checks}
        recorder.current.launch(tuner.fn, *given, grid=grid, **keywords, **choice.kwargs, **options)
    recorder.current.join(first)


def _allocate(shape: Any, strides: Any, dtype: torch.dtype) -> torch.Tensor:
    return cleared(torch.empty_strided(shape, strides, dtype=dtype, device=DEVICE))


CachingAutotuner.run, CachingAutotuner.precompile = _launch, lambda *args, **keywords: None
torch._C._dynamo.guards._empty_strided_cuda = _allocate
config.compile_threads, config.shape_padding, config.fx_graph_cache = 1, False, False
config.cpu_backend, config.use_static_cuda_launcher = "triton", False


def _train(kind: Any, settings: Any, inputs: dict[str, torch.Tensor], attention: str = "sdpa") -> None:
    with torch.device(DEVICE):
        model = kind.from_config(settings, dtype=torch.bfloat16, attn_implementation=attention).train()
    torch.compile(model)(**inputs).loss.backward()


def _language(name: str, attention: str = "sdpa", kind: Any = transformers.AutoModelForCausalLM, **sizes: Any) -> None:
    settings = transformers.AutoConfig.for_model(name, num_hidden_layers=1, use_cache=False, **sizes)
    tokens = torch.randint(settings.vocab_size, (4, TOKENS // 4), device=DEVICE)
    _train(kind, settings, {"input_ids": tokens, "labels": tokens}, attention)


def _vision(name: str, **sizes: Any) -> None:
    settings = transformers.AutoConfig.for_model(name, num_labels=1000, **sizes)
    images = torch.randn(32, 3, 224, 224, dtype=torch.bfloat16, device=DEVICE)
    inputs = {"pixel_values": images, "labels": torch.randint(1000, (32,), device=DEVICE)}
    _train(transformers.AutoModelForImageClassification, settings, inputs, "eager")


def llama() -> None:
    _language("llama", num_key_value_heads=8)


def qwen() -> None:
    _language("qwen3", vocab_size=32768, hidden_size=2048, intermediate_size=6144, num_key_value_heads=8)


def gemma() -> None:
    _language("gemma2", "eager", vocab_size=32768)


def gpt2() -> None:
    _language("gpt2", "eager")


def bert() -> None:
    _language("bert", kind=transformers.AutoModelForMaskedLM)


def vit() -> None:
    _vision("vit", num_hidden_layers=1)


def resnet() -> None:
    _vision("resnet", depths=[1], hidden_sizes=[256])


def convnext() -> None:
    _vision("convnext", num_stages=1, depths=[1], hidden_sizes=[96])
