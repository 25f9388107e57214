"""The pytest plugin of every outside run. It makes `triton` Tritium, samples the cases, and logs each outcome."""

import dataclasses
import functools
import gc
import json
import math
import multiprocessing
import os
import sys
import time
import traceback
import zlib
from pathlib import Path
from types import SimpleNamespace

import pytest

from . import sources
from .report import read_log, whole_file

_MOST_IDLE_BYTES = 1 << 31

settings = SimpleNamespace(**json.loads(os.environ["TRITIUM_OUTSIDE"]))

if not settings.upstream:
    import tritium
    from tritium import pretend

    tritium.install()
    # The suites switch to upstream's own interpreter protocol when they see TRITON_INTERPRET in the environment.
    tritium.knobs.propagate_env = False
    tritium.knobs.runtime.interpret, tritium.knobs.runtime.sanitize = settings.interpret, settings.sanitize
    tritium.knobs.propagate_env = True
    if settings.simulate:  # It stays active in a test that resets every switch.
        tritium.runtime.driver.set_active(tritium.backends.make_simulator(settings.simulate))
    if settings.device == "cuda" and settings.on_cpu:
        pretend.install()

import torch  # noqa: E402 (it must find Tritium as `triton`)

if settings.triton:
    checkout = sources.Checkout(settings.triton, settings.device == "cpu", settings.is_gluon, settings.upstream)
    sys.meta_path.insert(0, checkout)
    multiprocessing.set_forkserver_preload([__name__])
    if not settings.upstream:
        from . import filecheck

        sys.modules["triton._filecheck"] = filecheck

if settings.device == "cpu":
    torch.cuda.get_device_capability = lambda device=None: (0, 0)
    torch.cuda.get_device_name = lambda device=None: "simulated"
    torch.cuda.get_device_properties = lambda device=None: SimpleNamespace(multi_processor_count=4)
    torch.cuda.synchronize = lambda device=None: None


def _log(**record):
    with open(settings.log, "a") as log:
        log.write(json.dumps(record) + "\n")


def _size(value):
    """Grows with the numbers among a case's parameters."""
    if dataclasses.is_dataclass(type(value)):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, dict | tuple | list):
        return sum(map(_size, value.values() if isinstance(value, dict) else value))
    return math.log2(value) if isinstance(value, int) and value > 64 else 0


def _is_skipped(item):
    conditions = [mark.args[0] for mark in item.iter_markers("skipif") if mark.args]
    return bool(item.get_closest_marker("skip")) or any(condition is True for condition in conditions)


def _preference(item):
    size = _size(getattr(item, "callspec", SimpleNamespace(params={})).params) if settings.smallest else 0
    return _is_skipped(item), size, zlib.crc32(f"{settings.seed}{item.nodeid}".encode())


@functools.cache
def _to_repeat():
    """The cases of `--failed-in`. Upstream also gets those that were skipped, in case it passes them."""
    outcomes = ("failed", "skipped") if settings.upstream else ("failed",)
    return {case["id"] for case in read_log(settings.failed_in)[1] if case["outcome"] in outcomes}


def pytest_ignore_collect(collection_path, config):
    if settings.failed_in and collection_path.suffix == ".py" and collection_path.is_relative_to(config.rootpath):
        file = f"{collection_path.relative_to(config.rootpath)}::"
        return None if any(name.startswith(file) for name in _to_repeat()) else True


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Takes every function's first case, then every function's second, so that a run that is cut short is a sample."""
    if settings.failed_in:
        items[:] = [item for item in items if {item.nodeid, whole_file(item.nodeid)} & _to_repeat()]
    by_function = {item.nodeid.partition("[")[0]: [] for item in items}  # Some tests count on their file's order.
    for item in sorted(items, key=_preference):
        by_function[item.nodeid.partition("[")[0]].append(item)
    done = {case["id"] for case in read_log(settings.resume)[1]} if settings.resume else ()
    ranked = [
        (rank, item)
        for cases in by_function.values()
        for rank, item in enumerate(cases[:: settings.sample][: settings.per_function])
        if item.nodeid not in done
    ]
    items[:] = [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
    if os.environ.get("PYTEST_XDIST_WORKER", "gw0") == "gw0":
        _log(selected=len(items))
    gc.freeze()  # Or every full collection would visit torch and some 20,000 cases.


def pytest_runtest_setup(item):
    sources.text_mismatches.clear()
    # Liger expects these to fail on too few GPUs, but starts their processes all the same, which then hang.
    ranks = getattr(item, "callspec", SimpleNamespace(params={})).params.get("world_size", 0)
    if ranks > torch.cuda.device_count():
        pytest.skip(f"needs {ranks} GPUs")


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown():
    """The workers share one device, so none may sit on what a large case, or its traceback, has left behind."""
    gc.enable()  # One of upstream's tests leaves it off if it fails.
    if flags := sys.modules.get("triton_kernels.matmul_details.opt_flags"):  # Its tests count on their own order.
        flags.reset_opt_flags_constraints()
    if not settings.on_cpu and torch.cuda.memory_reserved() > _MOST_IDLE_BYTES:
        sys.last_value = sys.last_traceback = sys.last_exc = None
        gc.collect()
        torch.cuda.empty_cache()


def pytest_runtest_logfinish():
    if settings.deadline and time.time() > settings.deadline and "PYTEST_XDIST_WORKER" not in os.environ:
        pytest.exit("the budget is spent", returncode=0)


def _describe(error):
    """The gist of a failure, and the innermost line of Python that raised it."""
    while error.__cause__ is not None and not hasattr(error, "location"):
        error = error.__cause__
    frames = traceback.extract_tb(error.__traceback__)
    place = f"{Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    text = getattr(error, "message", None) or str(error).strip() or (frames[-1].line if frames else "")
    return f"{type(error).__name__}: {' '.join(str(text).split())[:300]}", place


def _context_is_poisoned():
    try:
        torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    result = yield
    if result.when == "call" or not result.passed:
        poisoned = not settings.on_cpu and _context_is_poisoned()
        message, place = _describe(call.excinfo.value) if call.excinfo else ("the kernel faulted on the device", "")
        is_slow = settings.on_cpu and message.startswith("Failed: Timeout")  # A simulator cannot run every size.
        outcome = "failed" if poisoned else "slow" if is_slow else result.outcome
        failure = {"message": message, "place": place} if outcome == "failed" else {}
        facts = {name: sorted(values) for name, values in item.user_properties if name == "kernels"} | failure
        _log(
            id=item.nodeid,
            outcome=outcome,
            text=bool(sources.text_mismatches),
            seconds=round(call.duration, 2),
            **facts,
        )
        if poisoned:  # Every later test would fail too. xdist starts a new worker.
            os._exit(1)
    return result


def pytest_handlecrashitem(crashitem):
    _log(id=crashitem, outcome="failed", message="the process crashed or hung", place="", text=False, seconds=0)


def pytest_collectreport(report):
    if report.failed:
        message = report.longreprtext.strip().splitlines()[-1]
        _log(id=whole_file(report.nodeid), outcome="failed", message=message, place="", text=False, seconds=0)
