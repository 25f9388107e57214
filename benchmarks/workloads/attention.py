"""Attention."""

import math
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads.base import Given, Launch, Normal, Tensor, Workload, next_power_of_2, softmax, table


@dataclass(frozen=True)
class Attention(Workload):
    batch: int
    heads: int
    length: int
    dim: int = 128
    causal: bool = False
    pad_by_hand: bool = True
    dtype: str = "bfloat16"

    unit = "TFLOP/s"

    def configs(self):
        names = "BLOCK_M BLOCK_N num_warps num_stages"
        if self.dim > 128:
            return table(names, (128, 64, 8, 2), (128, 32, 8, 3), (64, 64, 4, 2))
        return table(names, (128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (64, 64, 4, 3))

    @property
    def shape(self):
        return self.batch * self.heads, self.length, self.dim

    @property
    def scalars(self):
        return self.length * self.dim, self.dim, self.length, self.dim**-0.5

    def tensors(self):
        return {
            "out": Tensor(self.shape, self.dtype),
            "log_sums": Tensor(self.shape[:2], "float32"),
            **dict.fromkeys("qkv", Normal(self.shape, self.dtype)),
        }

    def launches(self, config):
        grid = (self.length // config["BLOCK_M"], self.batch * self.heads)
        block = next_power_of_2(self.dim) if self.pad_by_hand else self.dim
        keywords = {**config, "CAUSAL": self.causal, "DIM": self.dim, "BLOCK_D": block}
        return [Launch("attention.forward", grid, ["out", "log_sums", "q", "k", "v", *self.scalars], keywords)]

    def weights(self, xp, q, k):
        score = q @ k.T * self.dim**-0.5
        if self.causal:
            position = xp.arange(self.length)
            score = xp.where(position[:, None] >= position[None, :], score, -math.inf)
        return softmax(xp, score)

    def reference(self, xp, t):
        outs, log_sums = [], []
        for q, k, v in zip(t.q, t.k, t.v, strict=True):
            weight, log_sum = self.weights(xp, q, k)
            outs.append(weight @ v)
            log_sums.append(log_sum / math.log(2))
        return {"out": xp.stack(outs), "log_sums": xp.stack(log_sums)}

    def attend(self, torch, *inputs):
        q, k, v = (x.unflatten(0, (self.batch, self.heads)) for x in inputs)
        return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=self.causal).flatten(0, 1)

    def library(self, torch, t):
        return lambda: {"out": self.attend(torch, t.q, t.k, t.v)}

    def work(self):
        return 4 * math.prod(self.shape) * self.length / (2 if self.causal else 1) / 1e12


class AttentionBackward(Attention):
    def configs(self):
        return table("BLOCK STEP num_warps num_stages", (128, 64, 8, 3), (128, 32, 8, 3), (64, 64, 4, 2))

    def tensors(self):
        return {
            **dict.fromkeys(["dq", "dk", "dv"], Tensor(self.shape, self.dtype)),
            **dict.fromkeys(["q", "k", "v", "dout"], Normal(self.shape, self.dtype)),
            "deltas": Tensor(self.shape[:2], "float32"),
            "out": Given(self.shape, self.dtype),
            "log_sums": Given(self.shape[:2], "float32"),
        }

    def given(self, xp, t):
        return super().reference(xp, t)

    def launches(self, config):
        heads, keywords = self.batch * self.heads, {**config, "DIM": self.dim}
        grid = (self.length // config["BLOCK"], heads)
        shared = ["q", "k", "v", "dout", "log_sums", "deltas", *self.scalars]
        deltas = ["deltas", "out", "dout", self.dim]
        return [
            Launch("attention.backward_deltas", (heads * self.length // 64,), deltas, {"DIM": self.dim, "BLOCK": 64}),
            Launch("attention.backward_keys", grid, ["dk", "dv", *shared], keywords),
            Launch("attention.backward_queries", grid, ["dq", *shared], keywords),
        ]

    def reference(self, xp, t):
        dq, dk, dv = [], [], []
        for q, k, v, dout in zip(t.q, t.k, t.v, t.dout, strict=True):
            weight = self.weights(xp, q, k)[0]
            dweight = dout @ v.T
            dscore = weight * (dweight - (weight * dweight).sum(axis=-1, keepdims=True)) * self.dim**-0.5
            dq.append(dscore @ k)
            dk.append(dscore.T @ q)
            dv.append(weight.T @ dout)
        return {"dq": xp.stack(dq), "dk": xp.stack(dk), "dv": xp.stack(dv)}

    def library(self, torch, t):
        inputs = [x.detach().requires_grad_() for x in (t.q, t.k, t.v)]
        out = self.attend(torch, *inputs)

        def run():
            gradients = torch.autograd.grad(out, inputs, t.dout, retain_graph=True)
            return dict(zip(["dq", "dk", "dv"], gradients, strict=True))

        return run

    def work(self):
        return 2.5 * super().work()


class AttentionBackwardAtOnce(AttentionBackward):
    """Five products in place of seven, as torch's own kernels have, for the price of atomic sums."""

    def tensors(self):
        return {**super().tensors(), "dq_sum": Tensor(self.shape, "float32")}

    def launches(self, config):
        deltas, keys, _ = super().launches(config)
        elements, block = (math.prod(self.shape) // 2048,), {"BLOCK": 2048}
        return [
            deltas,
            Launch("attention.clear", elements, ["dq_sum"], block),
            Launch("attention.backward_at_once", keys.grid, ["dq_sum", *keys.arguments], keys.keywords),
            Launch("attention.rescale", elements, ["dq", "dq_sum", self.dim**-0.5], block),
        ]


@dataclass(frozen=True)
class PagedDecode(Workload):
    batch: int
    kv_heads: int
    longest: int
    sharing: int = 4
    page: int = 16
    dim: int = 128
    dtype: str = "bfloat16"

    def configs(self):
        return table("BLOCK_N num_warps num_stages", (64, 4, 3), (128, 4, 3), (64, 4, 2), (128, 8, 2))

    def lengths(self):
        return np.random.default_rng(0).integers(self.longest // 2, self.longest, self.batch, endpoint=True)

    def tensors(self):
        pages = self.longest // self.page
        query = (self.batch, self.kv_heads, self.sharing, self.dim)
        cache = Normal((self.batch * pages, self.page, self.kv_heads, self.dim), self.dtype)
        return {
            "out": Tensor(query, self.dtype),
            "q": Normal(query, self.dtype),
            "key_pages": cache,
            "value_pages": cache,
            "page_table": Given((self.batch, pages), "int32"),
            "lengths": Given((self.batch,), "int32"),
        }

    def given(self, xp, t):
        order = np.random.default_rng(0).permutation(len(t.key_pages))
        return {"page_table": order.reshape(self.batch, -1), "lengths": self.lengths()}

    def launches(self, config):
        arguments = [*self.tensors(), self.longest // self.page, self.kv_heads, self.dim**-0.5]
        keywords = {**config, "SHARING": self.sharing, "PAGE": self.page, "DIM": self.dim, "BLOCK_H": 16}
        return [Launch("attention.decode", (self.kv_heads, self.batch), arguments, keywords)]

    def reference(self, xp, t):
        outs = []
        for q, pages, length in zip(t.q, t.page_table, self.lengths(), strict=True):
            k, v = (
                cache[pages].reshape(-1, self.kv_heads, self.dim)[:length].swapaxes(0, 1)
                for cache in (t.key_pages, t.value_pages)
            )
            outs.append(softmax(xp, q @ k.swapaxes(1, 2) * self.dim**-0.5)[0] @ v)
        return {"out": xp.stack(outs)}

    def work(self):
        return 2 * int(self.lengths().sum()) * self.kv_heads * self.dim * np.dtype(self.dtype).itemsize / 1e9
