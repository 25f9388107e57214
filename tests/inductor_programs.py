"""Programs that between them reach each kind of kernel that Inductor writes. Each is compared with eager float64.

python -m tritium tests/inductor_programs.py DEVICE NAME
"""

import sys

import torch
from torch._inductor import metrics
from torch.nn import functional

DEVICE = sys.argv[1]
TEMPLATES = {
    "max_autotune": True,
    "max_autotune_gemm_backends": "TRITON",
    "max_autotune_conv_backends": "TRITON",
    "test_configs.max_mm_configs": 3,
}


def normal(*shape, dtype=torch.float32, grad=False):
    return torch.randn(shape, device=DEVICE).to(dtype).requires_grad_(grad)


def below(limit, *shape):
    return torch.randint(limit, shape, device=DEVICE)


def with_gradients(function, inputs):
    results = function(*inputs)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if leaves := [x for x in inputs if x.requires_grad]:
        results += torch.autograd.grad(sum(result.float().sin().sum() for result in results), leaves)
    return results


def compare(function, *inputs, reference=None, dynamic=False, **options):
    """Integers must be equal. Floats must be right to a few roundings of their type, over the whole tensor."""
    compiled = torch.compile(function, fullgraph=True, dynamic=dynamic, options={"cpu_backend": "triton", **options})
    exact = [x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x for x in inputs]
    pairs = zip(with_gradients(compiled, inputs), with_gradients(reference or function, exact), strict=True)
    for index, (actual, expected) in enumerate(pairs):
        if actual.is_floating_point():
            error = (actual.double() - expected).norm() / expected.norm()
            assert error < (1e-4 if actual.dtype == torch.float32 else 1e-2), f"result {index} is off by {error}"
        else:
            assert torch.equal(actual, expected.to(actual.dtype)), f"result {index} differs"


def reductions():
    def rows(x):
        return *torch.var_mean(x, 1), x.argmax(1), x.amin(0), (x > 3).any(1), x.log_softmax(1), x.square().sum()

    compare(rows, normal(37, 5001))
    compare(rows, normal(300, 70), dynamic=True)
    compare(lambda x, w: functional.layer_norm(x, (768,), w), normal(4099, 768, grad=True), normal(768, grad=True))


def scans():
    def running(x, counts):
        return x.cumsum(1), x.logcumsumexp(1), counts.cumsum(0), *x[:, :50].sort(stable=True)

    compare(running, normal(9, 3000), below(9, 1_000_003 if DEVICE == "cuda" else 1003))


def indexing():
    def indirect(table, rows):
        picked = functional.embedding(rows, table)
        return picked.cos(), table.index_add(0, rows, picked), functional.max_pool2d(table[None], 3, 2, 1)

    compare(indirect, normal(101, 48, grad=True), below(101, 700))
    compare(lambda x, edges: torch.bucketize(x, edges), normal(1000), normal(33).sort().values)
    compare(
        lambda x, y: torch.cat([x.flip(1), functional.pad(y, (2, 3)).T], 1).roll(5, 0), normal(40, 7), normal(9, 35)
    )


def elementwise():
    def special(x, y, n):
        lists = torch._foreach_addcmul([x, y], [x, y], [x, y])
        return x.erf(), (x.abs() + 1).lgamma(), x.atan2(y[0]), y.expm1(), n // -7, (n - 50) % 9, *lists

    compare(special, normal(33, 65), normal(1000), below(100, 77))
    kept = torch.compile(functional.dropout, options={"cpu_backend": "triton"})(
        torch.ones(100_000, device=DEVICE), 0.25
    )
    assert abs(kept.count_nonzero().item() - 75_000) < 1000


def other_styles():
    def norm(x, y):
        return (x + y.T).softmax(1), (x * x).sum()

    for style in ("use_block_ptr", "cooperative_reductions", "multi_kernel"):
        torch._dynamo.reset()
        compare(norm, normal(48, 8192), normal(8192, 48), **{f"triton.{style}": True})


def products():
    half = {"dtype": torch.bfloat16}
    x, w, bias = normal(520, 384, **half, grad=True), normal(264, 384, **half, grad=True), normal(264, **half)
    compare(lambda x, w, bias: functional.gelu(functional.linear(x, w, bias)) / 64, x, w, bias, **TEMPLATES)
    compare(torch.bmm, normal(5, 130, 72, **half), normal(5, 72, 99, **half), **TEMPLATES)
    bytes = [(below(200, *shape) - 100).to(torch.int8) for shape in ((200, 256), (136, 256))]
    compare(lambda a, b: torch._int_mm(a, b.T), *bytes, **TEMPLATES)
    compare(functional.conv2d, normal(4, 32, 20, 20, **half), normal(48, 32, 3, 3, **half), **TEMPLATES)
    only_tma = {"triton.enable_persistent_tma_matmul": True, "test_configs.autotune_choice_name_regex": "tma"}
    compare(torch.mm, normal(1032, 512, **half), normal(512, 2056, **half), **TEMPLATES, **only_tma)


def flex_attention():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def sloped(score, batch, head, query, key):
        return score - (query - key) / (8.0 + head)

    mask = create_block_mask(lambda batch, head, query, key: query >= key, None, None, 600, 600, DEVICE)
    inputs = [normal(2, 4, 600, 64, dtype=torch.float16, grad=True) for _ in "qkv"]

    def by_hand(q, k, v):
        at, heads = torch.arange(600, device=DEVICE), torch.arange(4, device=DEVICE)[:, None, None]
        scores = sloped(q @ k.mT / 8, None, heads, at[:, None], at)
        return scores.masked_fill(at[:, None] < at, -torch.inf).softmax(-1) @ v

    compare(lambda q, k, v: flex_attention(q, k, v, sloped, mask), *inputs, reference=by_hand)
    decoding = [normal(3, heads, rows, 128, dtype=torch.bfloat16) for heads, rows in ((8, 1), (2, 1000), (2, 1000))]
    compare(
        lambda q, k, v: flex_attention(q, k, v, enable_gqa=True),
        *decoding,
        reference=lambda q, k, v: functional.scaled_dot_product_attention(q, k, v, enable_gqa=True),
    )


if __name__ == "__main__":
    torch.manual_seed(0)
    globals()[sys.argv[2]]()
    print(f"{metrics.generated_kernel_count} kernels")
