"""Benchmarking and checking kernels."""

from __future__ import annotations

import contextlib
import csv
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tritium.backends.timing import bench_on, summarize
from tritium.backends.timing import do_bench_cudagraph as do_bench_cudagraph
from tritium.launcher.arguments import element_bytes, element_name
from tritium.runtime import driver as drivers


def do_bench(
    fn: Callable[[], object],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """The time of a call in milliseconds on the active device, whose cache is flushed before each.

    Args:
        fn: A function of no arguments.
        warmup, rep: About how many milliseconds to run it untimed, and then timed.
        grad_to_none: Tensors whose gradients are dropped before each call.
        quantiles: Give a list of these, such as (0.5, 0.2, 0.8).
        return_mode: Otherwise "mean", "median", "min" or "max"; or "all" for a list of every time.

    Example:
        >>> low, high = triton.testing.do_bench(lambda: np.ones(1000).sum(), warmup=1, rep=1, quantiles=(0.2, 0.8))
        >>> low <= high
        True
    """
    return bench_on(drivers.get_active(), fn, warmup, rep, grad_to_none, quantiles, return_mode)


do_bench_proton = do_bench
"""Upstream reads the same times from its profiler. Here they come from the device's events."""


def do_bench_cudagraph_proton(
    fn: Callable[[], object],
    rep: float = 20,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
) -> Any:
    """Like `do_bench_cudagraph`, with a cold cache: the times of a flush and a call, less that of a flush alone."""
    import torch

    flush = torch.empty(256 << 20, dtype=torch.uint8, device="cuda").zero_
    both = do_bench_cudagraph(lambda: (flush(), fn()), rep, grad_to_none, return_mode="all")
    alone = do_bench_cudagraph(flush, rep, return_mode="median")
    return summarize([max(time - alone, 0.0) for time in both], quantiles, return_mode)


@contextlib.contextmanager
def cuda_graph_without_gc(*args: Any, **kwargs: Any) -> Iterator[Any]:
    """`torch.cuda.graph`, with no collection of garbage, whose finalizers might call the driver during the capture."""
    import torch

    with contextlib.ExitStack() as stack:
        if gc.isenabled():
            stack.callback(gc.enable)
        gc.disable()
        yield stack.enter_context(torch.cuda.graph(*args, **kwargs))


class cublas:
    """The vendor's matrix products, through torch, to compare kernels with. `b` is given transposed."""

    def matmul(self, a: Any, b: Any, c: Any) -> None:
        """c = a @ b.T"""
        import torch

        if a.element_size() > 1:
            torch.mm(a, b.T, out=c)
        else:
            one = torch.ones((), device=a.device)
            # With the tensor cores' own accumulation, as `tl.dot` has by default.
            torch._scaled_mm(a.contiguous(), b.contiguous().T, one, one, out_dtype=c.dtype, use_fast_accum=True, out=c)

    def gemm(self, a: Any, b: Any, c: Any, d: Any, alpha: float, beta: float) -> None:
        """d = alpha * a @ b.T + beta * c"""
        import torch

        if a.element_size() > 1:
            torch.addmm(c, a, b.T, alpha=alpha, beta=beta, out=d)
        else:
            product = d.new_empty(d.shape, dtype=torch.float32)
            self.matmul(a, b, product)
            d.copy_(alpha * product + beta * c.float())

    def block_scaled_matmul_mxfp8(self, a: Any, b: Any, c: Any, a_scale: Any, b_scale: Any) -> None:
        """c = a @ b.T of fp8, with a power of two for each 32 elements along K, in cuBLAS's tiled order."""
        _block_scaled(a, b, c, a_scale, b_scale, "float8_e4m3fn", "float8_e8m0fnu")

    def block_scaled_matmul_nvfp4(self, a: Any, b: Any, c: Any, a_scale: Any, b_scale: Any) -> None:
        """The same of fp4, two to a byte, with an fp8 scale for each 16 elements."""
        _block_scaled(a, b, c, a_scale, b_scale, "float4_e2m1fn_x2", "float8_e4m3fn")


def _block_scaled(a: Any, b: Any, c: Any, a_scale: Any, b_scale: Any, element: str, scale: str) -> None:
    import torch

    a, b = (x.view(getattr(torch, element)) for x in (a, b))
    scales = (x.view(getattr(torch, scale)) for x in (a_scale, b_scale))
    torch._scaled_mm(a, b.T, *scales, out_dtype=c.dtype, out=c)


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    """Raises an AssertionError unless two tensors, arrays or numbers nearly agree. NaNs are equal.

    Args:
        x, y: What was computed, and what was expected.
        atol, rtol: The tolerances, 0.01 and 0 by default. Each may be a function of the dtype.
        err_msg: Added to the error.

    Example:
        >>> triton.testing.assert_close(np.float16([0.1]), [0.1], atol=1e-4)
    """
    import numpy as np

    def as_array(value: Any) -> Any:
        if not hasattr(value, "detach"):
            return np.asarray(value)
        value = value.detach().cpu()
        return (value.double() if value.is_floating_point() else value).numpy()

    dtype = getattr(x, "dtype", None)
    atol, rtol = (tolerance(dtype) if callable(tolerance) else tolerance for tolerance in (atol, rtol))
    np.testing.assert_allclose(
        as_array(x), as_array(y), atol=1e-2 if atol is None else atol, rtol=rtol or 0, equal_nan=True, err_msg=err_msg
    )


def nvsmi(attrs: Sequence[str]) -> list[int]:
    """What `nvidia-smi` says of the first GPU, such as `["clocks.max.sm"]`."""
    import subprocess

    query = ["nvidia-smi", "--id=0", f"--query-gpu={','.join(attrs)}", "--format=csv,noheader,nounits"]
    return [int(field) for field in subprocess.check_output(query, text=True).split(",")]


def _properties(device: int | None) -> dict[str, int]:
    driver = drivers.get_active()
    return driver.get_device_properties(driver.get_current_device() if device is None else device)


def get_dram_gbps(device: int | None = None) -> float:
    """The peak bandwidth of a GPU's memory, in GB/s."""
    properties = _properties(device)
    return 2 * properties["mem_clock_rate"] * 1e3 * properties["mem_bus_width"] / 8 / 1e9


def _tflops(unit: str, scale: float, clock_rate: float | None, device: int | None) -> float:
    properties = _properties(device)
    per_clock = properties[f"{unit}_flops_per_clock"] * scale * properties["multiprocessor_count"]
    return per_clock * (clock_rate or properties["sm_clock_rate"]) / 1e9


def get_max_tensorcore_tflops(dtype: object, clock_rate: float | None = None, device: int | None = None) -> float:
    """The peak of a GPU's matrix instructions, at `clock_rate` kHz or else its highest. torch.compile reads it."""
    return _tflops("tensor", 2 / element_bytes(element_name(dtype)), clock_rate, device)


def get_max_simd_tflops(dtype: object, clock_rate: float | None = None, device: int | None = None) -> float:
    """The peak of a GPU's other arithmetic."""
    return _tflops("scalar", 4 / element_bytes(element_name(dtype)), clock_rate, device)


@dataclass
class Benchmark:
    """One table and chart: a row for each of `x_vals`, and a column for each of `line_vals`.

    The function is called with `x_names` set to the row's value (or values), `line_arg` to the column's, and `args`.
    """

    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None


# A measurement, and the bounds of its band if the function gave them.
_Cell = tuple[Any, Any, Any]


class Mark:
    """A function that gives one measurement, or `(value, low, high)`, and the benchmarks to run it for."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Charts need matplotlib, and `return_df` pandas. `diff_col` adds the difference of two columns."""
        frames = []
        for benchmark in [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks:
            points = [_point(benchmark, x) for x in benchmark.x_vals]
            cells = [[self._cell(benchmark, point, line, kwargs) for line in benchmark.line_vals] for point in points]
            unit = f" ({benchmark.ylabel})" if benchmark.ylabel else ""
            header = [*benchmark.x_names, *(name + unit for name in benchmark.line_names)]
            rows = [[*point, *(cell[0] for cell in row)] for point, row in zip(points, cells, strict=True)]
            if diff_col and len(benchmark.line_vals) == 2:
                header, rows = [*header, "Diff"], [[*row, row[-1] - row[-2]] for row in rows]
            if print_data:
                print(f"{benchmark.plot_name}:\n{_table([header, *(_texts(row, 6) for row in rows)])}")
            if save_path:
                os.makedirs(save_path, exist_ok=True)
                with open(os.path.join(save_path, f"{benchmark.plot_name}.csv"), "w", newline="") as file:
                    csv.writer(file).writerows([header, *(_texts(row, save_precision) for row in rows)])
            if benchmark.plot_name and (show_plots or save_path):
                _plot(benchmark, [point[0] for point in points], cells, show_plots, save_path)
            if return_df:
                frames.append(importlib.import_module("pandas").DataFrame(rows, columns=header))
        if not return_df:
            return None
        return frames[0] if isinstance(self.benchmarks, Benchmark) else frames

    def _cell(self, benchmark: Benchmark, point: Sequence[Any], line: Any, kwargs: dict[str, Any]) -> _Cell:
        named = dict(zip(benchmark.x_names, point, strict=True)) | {benchmark.line_arg: line}
        result = self.fn(**named, **benchmark.args, **kwargs)
        return (result[0], result[1], result[2]) if isinstance(result, tuple | list) else (result, None, None)


def _point(benchmark: Benchmark, x: Any) -> Sequence[Any]:
    point = x if isinstance(x, tuple | list) else [x] * len(benchmark.x_names)
    if len(point) != len(benchmark.x_names):
        raise ValueError(f"{x} does not give a value for each of {list(benchmark.x_names)}")
    return point


def _texts(row: Sequence[Any], precision: int) -> list[str]:
    return [f"{value:.{precision}f}" if isinstance(value, float) else str(value) for value in row]


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in rows)


def _plot(benchmark: Benchmark, xs: Sequence[Any], cells: Sequence[Sequence[_Cell]], show: bool, folder: str) -> None:
    try:
        pyplot = importlib.import_module("matplotlib.pyplot")
    except ImportError:
        print(f"{benchmark.plot_name}: no chart, because matplotlib is not installed", file=sys.stderr)
        return
    figure, axes = pyplot.subplots()
    for column, name in enumerate(benchmark.line_names):
        values, lows, highs = zip(*(row[column] for row in cells), strict=True)
        colour, dashes = benchmark.styles[column] if benchmark.styles else (None, None)
        (line,) = axes.plot(xs, values, label=name, color=colour, linestyle=dashes)
        if None not in (*lows, *highs):
            axes.fill_between(xs, lows, highs, alpha=0.15, color=line.get_color())
    axes.set(xlabel=benchmark.xlabel or benchmark.x_names[0], ylabel=benchmark.ylabel)
    axes.set(xscale="log" if benchmark.x_log else "linear", yscale="log" if benchmark.y_log else "linear")
    axes.legend()
    if folder:
        figure.savefig(os.path.join(folder, f"{benchmark.plot_name}.png"))
    if show:
        pyplot.show()
    pyplot.close(figure)


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    """Marks a function for benchmarking. Its `run` then makes the tables and the charts.

    Args:
        benchmarks: One `Benchmark` or several, which say what the function is called with.

    Example:
        >>> table = triton.testing.Benchmark(["n"], [2, 3], "power", [2], ["square"], "powers", args={})
        >>> @triton.testing.perf_report(table)
        ... def measure(n, power):
        ...     return n**power
        >>> measure.run(print_data=True)
        powers:
        n  square
        2       4
        3       9
    """
    return lambda fn: Mark(fn, benchmarks)
