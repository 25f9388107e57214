"""Stands for upstream's `triton._filecheck`, which drives its C++ compiler.

A kernel goes through Tritium's frontend, and must compile. The patterns describe upstream's IR text, so they count as
text assertions that do not hold.
"""

import functools
from types import SimpleNamespace

from tritium.backends import GPUTarget, make_backend
from tritium.compiler import ASTSource
from tritium.ir.core.printer import print_op

from .sources import text_mismatches

stub_target = GPUTarget("cuda", 100, 32)


def run_parser(kernel, args=(), kwargs=None, target=stub_target):
    backend, keywords = make_backend(target), kwargs or {}
    options, *parts = kernel._pack_args(backend, keywords, kernel._bind(args, keywords), None, None)
    text = print_op(ASTSource(kernel, *parts).read("ir", target, options))
    return SimpleNamespace(str_nodebug=lambda: text)


def run_filecheck(name, text, patterns):
    text_mismatches.append(name)


def run_filecheck_test(kernel, args=(), kwargs=None, target=stub_target):
    run_filecheck(kernel.__name__, run_parser(kernel, args, kwargs, target).str_nodebug(), kernel.src)


def filecheck_test(kernel):
    return functools.wraps(kernel)(lambda: run_filecheck_test(kernel))
