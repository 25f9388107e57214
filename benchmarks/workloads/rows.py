"""Workloads that reduce or scan the rows of a matrix."""

from dataclasses import dataclass

import numpy as np

from benchmarks.workloads.base import Given, Launch, Normal, Tensor, Workload, cdiv, next_power_of_2, softmax, table

EPSILON = 1e-5


@dataclass(frozen=True)
class Rows(Workload):
    """One program holds one whole row."""

    rows: int
    columns: int
    dtype: str = "bfloat16"

    def configs(self):
        return table("num_warps", (4,), (8,), (16,))

    def tensors(self):
        shape = (self.rows, self.columns)
        return {"out": Tensor(shape, self.dtype), "x": Normal(shape, self.dtype)}

    def per_row(self, kernel, config, tensors, *scalars):
        keywords = {"BLOCK": next_power_of_2(self.columns), **config}
        return [Launch(kernel, (self.rows,), [*tensors.split(), self.columns, self.columns, *scalars], keywords)]


class Softmax(Rows):
    def launches(self, config):
        return self.per_row("rows.softmax", config, "out x")

    def reference(self, xp, t):
        return {"out": softmax(xp, t.x)[0]}

    def library(self, torch, t):
        return lambda: {"out": torch.softmax(t.x, -1)}


class Cumsum(Rows):
    def launches(self, config):
        return self.per_row("rows.cumsum", config, "out x")

    def reference(self, xp, t):
        return {"out": t.x.cumsum(-1)}

    def library(self, torch, t):
        return lambda: {"out": torch.cumsum(t.x, -1, out=t.out)}


class RmsNorm(Rows):
    def tensors(self):
        return {**super().tensors(), "weight": Normal((self.columns,), self.dtype)}

    def launches(self, config):
        return self.per_row("rows.rms_norm", config, "out x weight", EPSILON)

    def reference(self, xp, t):
        return {"out": t.x / xp.sqrt((t.x * t.x).mean(axis=-1, keepdims=True) + EPSILON) * t.weight}

    def library(self, torch, t):
        return lambda: {"out": torch.rms_norm(t.x, (self.columns,), t.weight, EPSILON)}


def _statistics(xp, x):
    means = x.mean(axis=-1, keepdims=True)
    return {"means": means, "scales": 1 / xp.sqrt(((x - means) ** 2).mean(axis=-1, keepdims=True) + EPSILON)}


class LayerNorm(Rows):
    def tensors(self):
        parameter, statistic = Normal((self.columns,), self.dtype), Tensor((self.rows, 1), "float32")
        return {**super().tensors(), "weight": parameter, "bias": parameter, "means": statistic, "scales": statistic}

    def launches(self, config):
        return self.per_row("rows.layer_norm", config, "out means scales x weight bias", EPSILON)

    def reference(self, xp, t):
        statistics = _statistics(xp, t.x)
        return {"out": (t.x - statistics["means"]) * statistics["scales"] * t.weight + t.bias, **statistics}

    def library(self, torch, t):
        return lambda: {"out": torch.layer_norm(t.x, (self.columns,), t.weight, t.bias, EPSILON)}


@dataclass(frozen=True)
class LayerNormBackward(Rows):
    parts: int = 264

    def tensors(self):
        matrix, vector, statistic = (self.rows, self.columns), (self.columns,), Given((self.rows, 1), "float32")
        return {
            "dx": Tensor(matrix, self.dtype),
            **dict.fromkeys(["dweight", "dbias"], Tensor(vector, self.dtype)),
            **dict.fromkeys(["dweight_parts", "dbias_parts"], Tensor((self.parts, self.columns), "float32")),
            **dict.fromkeys(["dy", "x"], Normal(matrix, self.dtype)),
            "weight": Normal(vector, self.dtype),
            "means": statistic,
            "scales": statistic,
        }

    def given(self, xp, t):
        return _statistics(xp, t.x)

    def launches(self, config):
        parts = ["dweight_parts", "dbias_parts"]
        gradients = ["dx", *parts, "dy", "x", "weight", "means", "scales", self.columns, self.rows, self.columns]
        totals = ["dweight", "dbias", *parts, self.parts, self.columns]
        keywords = {"BLOCK": next_power_of_2(self.columns), **config}
        return [
            Launch("rows.layer_norm_backward", (self.parts,), gradients, keywords),
            Launch("rows.sum_parts", (cdiv(self.columns, 32),), totals, {"BLOCK_M": 64, "BLOCK_N": 32}),
        ]

    def reference(self, xp, t):
        normal, scaled = (t.x - t.means) * t.scales, t.dy * t.weight
        along = (normal * scaled).mean(axis=-1, keepdims=True)
        dx = (scaled - normal * along - scaled.mean(axis=-1, keepdims=True)) * t.scales
        return {"dx": dx, "dweight": (t.dy * normal).sum(axis=0), "dbias": t.dy.sum(axis=0)}

    def library(self, torch, t):
        backward = torch.ops.aten.native_layer_norm_backward
        weight = t.weight if t.x.is_cuda else t.weight.float()  # torch's CPU kernel wants the statistics' type
        arguments = (t.dy, t.x, (self.columns,), t.means, t.scales, weight, weight, (True, True, True))
        return lambda: dict(zip(["dx", "dweight", "dbias"], backward(*arguments), strict=True))


class CrossEntropy(Rows):
    def configs(self):
        return table("BLOCK num_warps", (2048, 4), (4096, 4), (4096, 8), (8192, 8), (16384, 16))

    def tensors(self):
        return {
            "losses": Tensor((self.rows,), "float32"),
            "logits": Normal((self.rows, self.columns), self.dtype),
            "labels": Given((self.rows,), "int64"),
        }

    def given(self, xp, t):
        return {"labels": np.random.default_rng(0).integers(self.columns, size=self.rows)}

    def launches(self, config):
        return self.per_row("rows.cross_entropy", config, "losses logits labels")

    def reference(self, xp, t):
        return {"losses": softmax(xp, t.logits)[1] - t.logits[xp.arange(self.rows), t.labels]}

    def library(self, torch, t):
        return lambda: {"losses": torch.nn.functional.cross_entropy(t.logits, t.labels, reduction="none")}
