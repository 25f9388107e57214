"""The workloads by size and name: `gpu` fills a Hopper chip, `cpu` a few cores, and `small` suits a simulator."""

from benchmarks.workloads.attention import Attention, AttentionBackward, PagedDecode
from benchmarks.workloads.base import Workload
from benchmarks.workloads.matmul import DescriptorMatmul, Fp8Matmul, GroupedMatmul, Int4Matmul, Matmul, SkinnyMatmul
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

WORKLOADS: dict[str, dict[str, Workload]] = {
    "gpu": {name: gpu for name, (gpu, _) in _GPU_AND_SMALL.items()},
    "small": {name: small for name, (_, small) in _GPU_AND_SMALL.items()},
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
