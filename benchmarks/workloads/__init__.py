"""The workloads by size and name: `gpu` fills a Hopper chip, `cpu` a few cores, and `small` suits a simulator.

`layers` are the shapes of a language model. `irregular` are the kinds of kernel that are most easily made slow.
`scaled` are the products that Blackwell scales in its tensor cores.
"""

from benchmarks.workloads import irregular
from benchmarks.workloads.attention import Attention, AttentionBackward, AttentionBackwardAtOnce, PagedDecode
from benchmarks.workloads.base import Workload
from benchmarks.workloads.matmul import (
    DescriptorMatmul,
    Fp8Matmul,
    GroupedMatmul,
    Int4Matmul,
    Linear,
    Matmul,
    ScaledMatmul,
    SkinnyMatmul,
    WeightGradient,
)
from benchmarks.workloads.rows import CrossEntropy, Cumsum, LayerNorm, LayerNormBackward, RmsNorm, Softmax
from benchmarks.workloads.streaming import Axpy, Rope, Transpose

_MASKED = "matmul.matmul_masked"

_GPU_AND_SMALL: dict[str, tuple[Workload, Workload]] = {
    "axpy": (Axpy(2**26), Axpy(5008)),
    "transpose": (Transpose(16384, 8192), Transpose(144, 80)),
    "rope": (Rope(4, 8192, 32), Rope(2, 3, 32)),
    "softmax": (Softmax(32768, 4096), Softmax(3, 4096)),
    "cumsum": (Cumsum(16384, 4096, "float32"), Cumsum(3, 4096, "float32")),
    "rms_norm": (RmsNorm(32768, 4096), RmsNorm(3, 4096)),
    "layer_norm": (LayerNorm(32768, 5120), LayerNorm(3, 5120)),
    "layer_norm_backward": (LayerNormBackward(16384, 4096), LayerNormBackward(7, 4096, parts=2)),
    "cross_entropy": (CrossEntropy(4096, 50257), CrossEntropy(3, 9001)),
    "matmul_4096": (Matmul(4096, 4096, 4096), Matmul(256, 256, 320)),
    "matmul_8192": (Matmul(8192, 8192, 8192), Matmul(256, 256, 128)),
    "matmul_skinny": (SkinnyMatmul(32, 8192, 8192, kernel=_MASKED), SkinnyMatmul(32, 128, 640, kernel=_MASKED)),
    "matmul_ragged": (Matmul(4100, 3984, 4048, kernel=_MASKED), Matmul(140, 208, 304, kernel=_MASKED)),
    "matmul_fp8": (Fp8Matmul(8192, 8192, 8192), Fp8Matmul(256, 256, 512)),
    "matmul_descriptor": (DescriptorMatmul(8192, 8192, 8192), DescriptorMatmul(384, 256, 192, programs=2)),
    "matmul_grouped": (
        GroupedMatmul((2900, 1100, 2048, 3300, 700, 2500, 1836, 2000), 4096, 2048),
        GroupedMatmul((130, 0, 50), 256, 256),
    ),
    "matmul_int4": (Int4Matmul(256, 8192, 8192), Int4Matmul(64, 128, 512)),
    "attention": (Attention(4, 16, 8192), Attention(1, 1, 384)),
    "attention_causal": (Attention(4, 16, 8192, causal=True), Attention(1, 1, 384, causal=True)),
    "attention_96_padded": (Attention(4, 16, 4096, 96), Attention(1, 1, 256, 96)),
    "attention_96": (Attention(4, 16, 4096, 96, pad_by_hand=False), Attention(1, 1, 256, 96, pad_by_hand=False)),
    "attention_backward": (AttentionBackward(4, 16, 4096), AttentionBackward(1, 1, 256)),
    "attention_decode": (PagedDecode(64, 8, 4096), PagedDecode(2, 2, 320)),
}

_IRREGULAR_AND_SMALL: dict[str, tuple[Workload, Workload]] = {
    "int8_rows": (irregular.Int8Matmul(4096, 4096, 4096), irregular.Int8Matmul(128, 144, 256)),
    "int8_weights_16": (irregular.Int8Weights(16, 8192, 8192), irregular.Int8Weights(16, 144, 512)),
    "int8_weights_512": (irregular.Int8Weights(512, 4096, 4096), irregular.Int8Weights(80, 128, 256)),
    "split_vector": (irregular.SplitVectorProduct(4096, 1024, 256), irregular.SplitVectorProduct(256, 192, 5)),
    "recurrence": (irregular.Recurrence(256, 1024), irregular.Recurrence(2, 9)),
    "gated_scores_16": (irregular.GatedScores(16384, 16, 64), irregular.GatedScores(2, 16, 64)),
    "gated_scores_64": (irregular.GatedScores(4096, 64, 64), irregular.GatedScores(1, 64, 64)),
    "chained_ieee": (irregular.ChainedProducts(8192), irregular.ChainedProducts(2)),
    "chained_tf32": (irregular.ChainedProducts(8192, "tf32"), irregular.ChainedProducts(2, "tf32")),
    "cumsum_down": (irregular.CumsumDown(512, 512), irregular.CumsumDown(2, 64)),
    "batched_vector": (irregular.BatchedVectorProduct(1024, 128, 128), irregular.BatchedVectorProduct(2, 128, 128)),
    "argmax": (irregular.Argmax(4096, 2000), irregular.Argmax(3, 2000)),
    "persistent": (irregular.PersistentMatmul(4096, 4096, 1024), irregular.PersistentMatmul(272, 256, 128, programs=2)),
    "lora_expand": (irregular.LoraExpand(2048, 4096), irregular.LoraExpand(64, 144)),
}

_BRIEF: dict[str, Workload] = {
    "brief_axpy": Axpy(1_000_003),
    "brief_layer_norm": LayerNorm(2048, 768),
    "brief_rms_norm": RmsNorm(256, 4096),
    "brief_rope": Rope(1, 512, 32),
}

_SCALED = "mxfp8", "mxfp4", "nvfp4"

_PROJECTIONS = (1024, 8192), (6144, 4096), (4096, 14336), (28672, 4096)

_LAYERS: dict[str, Workload] = {
    **{f"linear_{m}x{n}x{k}": Linear(m, n, k) for m in (1, 16, 128, 512, 2048) for n, k in _PROJECTIONS},
    **{f"gradient_{n}x{n}x{k}": WeightGradient(n, n, k) for n, k in ((768, 32768), (3072, 3072), (4096, 8192))},
    **{f"attention_{dim}": Attention(4, 2048 // dim, 4096, dim) for dim in (64, 128, 256)},
    "attention_causal_1024": Attention(16, 32, 1024, causal=True),
    "attention_backward_at_once": AttentionBackwardAtOnce(4, 16, 4096),
    **{f"decode_{batch}x{longest}": PagedDecode(batch, 8, longest) for batch, longest in ((1, 32768), (4, 8192))},
}

WORKLOADS: dict[str, dict[str, Workload]] = {
    "gpu": {name: gpu for name, (gpu, _) in _GPU_AND_SMALL.items()},
    "small": {name: small for name, (_, small) in _GPU_AND_SMALL.items()},
    "layers": _LAYERS,
    "scaled": {format: ScaledMatmul(8192, 8192, 8192, format=format) for format in _SCALED},
    "scaled-small": {format: ScaledMatmul(256, 256, 768, format=format) for format in _SCALED},
    "irregular": {name: gpu for name, (gpu, _) in _IRREGULAR_AND_SMALL.items()} | _BRIEF,
    "irregular-small": {name: small for name, (_, small) in _IRREGULAR_AND_SMALL.items()},
    "cpu": {
        "axpy": Axpy(2**24),
        "softmax": Softmax(4096, 4096, "float32"),
        "layer_norm": LayerNorm(4096, 5120, "float32"),
        "cross_entropy": CrossEntropy(512, 50257, "float32"),
        "matmul_1024": Matmul(1024, 1024, 1024, "float32"),
        "matmul_2048": Matmul(2048, 2048, 2048, "float32"),
        "attention": Attention(1, 8, 1024, 64, dtype="float32"),
    },
}

TRITIUM_ONLY = frozenset({"attention_96"})
"""Upstream refuses tiles whose sizes are not powers of two."""
