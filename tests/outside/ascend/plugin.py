"""The pytest plugin of a run. It samples the cases, logs each outcome, and keeps what Huawei's compiler would get."""

import collections
import hashlib
import json
import os
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest

settings = SimpleNamespace(**json.loads(os.environ["TRITIUM_OUTSIDE"]))
results, chip = Path(settings.results), settings.target.partition(":")[2]
side = "peer" if settings.is_peer else "tritium"
launched = {}
"""The first launch of each kernel in the current case: the name of its text, or None if there is none."""


def _keep(name, make_text):
    if name not in launched:
        launched[name] = None
        text = make_text()
        launched[name] = hashlib.sha1(text.encode()).hexdigest()
        (results / "kernels" / f"{launched[name]}.mlir").write_text(text)


def _watch_tritium():
    import tritium

    tritium.install()
    from tritium.backends.ascend.simulator.driver import LinalgSimulator

    load = LinalgSimulator.load

    def load_and_keep(self, compilation, asm, device):
        _keep(compilation.name, lambda: asm["ttadapter"])
        return load(self, compilation, asm, device)

    LinalgSimulator.load = load_and_keep


def _watch_peer():
    """A launch only compiles, as far as the input of Huawei's compiler, so the case then fails."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend
    from triton.runtime.jit import create_function_from_signature

    target = GPUTarget("npu", chip, 0)
    properties = {"num_aicore": 20, "num_vectorcore": 40, "max_shared_mem": 1}
    utils = SimpleNamespace(get_device_properties=lambda _: properties)
    triton.runtime.driver.set_active(SimpleNamespace(get_current_target=lambda: target, utils=utils))

    def translate(function, args, kwargs):
        backend = make_backend(target)
        bound, special, given = create_function_from_signature(function.signature, function.params, backend)(
            *args, **kwargs
        )
        options, *facts = function._pack_args(backend, kwargs, bound, special, given)
        source, context, stages = triton.compiler.ASTSource(function, *facts), triton._C.libtriton.ir.context(), {}
        triton._C.libtriton.ir.load_dialects(context)
        backend.load_dialects(context)
        backend.add_stages(stages, options, source.language)
        parts = backend.get_codegen_implementation(options), backend.get_module_map()
        module, metadata = source.make_ir(target, options, *parts, context), {"target": target, **vars(options)}
        return str(stages["ttadapter"](stages["ttir"](module, metadata), metadata))

    def run(function, *args, grid, warmup, **kwargs):
        _keep(function.__name__, lambda: translate(function, args, kwargs))

    triton.JITFunction.run = run


if not settings.is_peer:
    _watch_tritium()

import torch  # noqa: E402 (it must find Tritium as `triton`)
import torch_npu  # noqa: E402, F401

from tests.outside.ascend import stand_ins  # noqa: E402

if settings.is_peer:
    _watch_peer()
else:
    stand_ins.install_compiler_parts(settings.target)


def _log(**record):
    with open(results / f"{side}.jsonl", "a") as log:
        log.write(json.dumps(record) + "\n")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Takes every function's first case, then every function's second, so that a run that is cut short is a sample."""
    by_function = collections.defaultdict(list)
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        by_function[item.nodeid.partition("[")[0]].append(item)
    ranked = [pair for cases in by_function.values() for pair in enumerate(cases[: settings.per_function])]
    _log(selected=[item.nodeid for _, item in ranked], collected=len(items))
    done = set(json.loads(Path(settings.done).read_text()))
    items[:] = [item for _, item in sorted(ranked, key=lambda pair: pair[0]) if item.nodeid not in done]


def pytest_runtest_setup(item):
    torch.manual_seed(0)
    _log(id=item.nodeid, outcome="failed", message="the process crashed or hung", kernels={})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    result = yield
    if result.when == "call" or not result.passed:
        error = call.excinfo and call.excinfo.value
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:400]}" if error else ""
        _log(id=item.nodeid, outcome=result.outcome, message=message, kernels=launched, seconds=call.duration)
        launched.clear()
    return result


def pytest_collectreport(report):
    if report.nodeid.endswith(".py"):
        message = report.longreprtext.strip().splitlines()[-1] if report.failed else ""
        _log(file=report.nodeid, outcome=report.outcome, message=message)
