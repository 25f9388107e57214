"""Workloads that touch each element once."""

from dataclasses import dataclass

from benchmarks.workloads.base import Given, Launch, Normal, Tensor, Workload, cdiv, table


@dataclass(frozen=True)
class Axpy(Workload):
    size: int
    dtype: str = "float32"
    alpha: float = 1.5

    def configs(self):
        return table("BLOCK num_warps", (1024, 4), (2048, 4), (4096, 8))

    def tensors(self):
        shape = (self.size,)
        return {"out": Tensor(shape, self.dtype), "x": Normal(shape, self.dtype), "y": Normal(shape, self.dtype)}

    def launches(self, config):
        grid = (cdiv(self.size, config["BLOCK"]),)
        return [Launch("streaming.axpy", grid, ["out", "x", "y", self.alpha, self.size], config)]

    def reference(self, xp, t):
        return {"out": self.alpha * t.x + t.y}

    def library(self, torch, t):
        return lambda: {"out": torch.add(t.y, t.x, alpha=self.alpha, out=t.out)}


@dataclass(frozen=True)
class Transpose(Workload):
    rows: int
    columns: int
    dtype: str = "bfloat16"

    def configs(self):
        return table("BLOCK_M BLOCK_N num_warps", (64, 64, 4), (128, 64, 8), (128, 128, 8))

    def tensors(self):
        return {
            "out": Tensor((self.columns, self.rows), self.dtype),
            "x": Normal((self.rows, self.columns), self.dtype),
        }

    def launches(self, config):
        grid = (cdiv(self.columns, config["BLOCK_N"]), cdiv(self.rows, config["BLOCK_M"]))
        return [Launch("streaming.transpose", grid, ["out", "x", self.rows, self.columns], config)]

    def reference(self, xp, t):
        return {"out": t.x.T}

    def library(self, torch, t):
        return lambda: {"out": t.out.copy_(t.x.T)}


@dataclass(frozen=True)
class Rope(Workload):
    batch: int
    length: int
    heads: int
    dim: int = 128
    dtype: str = "bfloat16"

    def configs(self):
        return table("BLOCK_H num_warps", (32, 4), (32, 8), (16, 4))

    def tensors(self):
        shape = (self.batch, self.length, self.heads, self.dim)
        angles = Given((self.length, 1, self.dim // 2), "float32")
        return {"out": Tensor(shape, self.dtype), "x": Normal(shape, self.dtype), "cos": angles, "sin": angles}

    def given(self, xp, t):
        frequency = 10000.0 ** (-2 * xp.arange(self.dim // 2) / self.dim)
        angle = xp.arange(self.length)[:, None, None] * frequency
        return {"cos": xp.cos(angle), "sin": xp.sin(angle)}

    def launches(self, config):
        grid = (self.batch * self.length, cdiv(self.heads, config["BLOCK_H"]))
        arguments = ["out", "x", "cos", "sin", self.length, self.heads]
        return [Launch("streaming.rope", grid, arguments, {**config, "HALF": self.dim // 2})]

    def reference(self, xp, t):
        low, high = t.x[..., : self.dim // 2], t.x[..., self.dim // 2 :]
        return {"out": xp.concatenate([low * t.cos - high * t.sin, high * t.cos + low * t.sin], axis=-1)}

    def library(self, torch, t):
        return lambda: {"out": self.reference(torch, t)["out"].to(t.x.dtype)}
