"""The fuzzer must find a plausible bug in each of several passes, and shrink it."""

import functools
import importlib

import pytest

from tritium import knobs
from tritium.backends import plugins
from tritium.backends.conformance.runner import Target
from tritium.backends.conformance.source import define
from tritium.tools.fuzz.generator import Recipe
from tritium.tools.fuzz.trial import INVALID, capabilities_of, judge, shrink

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif("cuda" not in {p.target for p in plugins()}, reason="needs NVIDIA's simulator"),
]


def read_less_or_equal_as_less(compare):
    def wrong(self, op, type):
        predicate, op.predicate = op.predicate, {"sle": "slt", "sgt": "sge"}.get(op.predicate, op.predicate)
        try:
            return compare(self, op, type)
        finally:
            op.predicate = predicate

    return wrong


# The function that is replaced, what replaces it given the original, and the kernels to look among.
BUGS = {
    "licm hoists loads past stores": ("tile.passes.licm:_only_reads", lambda _: lambda loop: True, "general"),
    "masks are taken for constant": (
        "tile.access.inference:_Inference._compare",
        read_less_or_equal_as_less,
        "general",
    ),
    "padding shows": ("tile.rewrites.padding:_fill", lambda _: lambda b, value, real, number: value, "general"),
    "a pointer stops advancing": ("tile.rewrites.offsets:_total", lambda _: lambda b, start, steps: start, "general"),
    "program order is lost": ("gpu.barriers:_global_conflict", lambda _: lambda earlier, later: False, "general"),
    "prefetching drops `other`": ("gpu.prefetch:fills_with_zeros", lambda _: lambda load: True, "dots"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_the_fuzzer_finds(bug, monkeypatch):
    place, mutate, family = BUGS[bug]
    module, _, path = place.partition(":")
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, importlib.import_module(f"tritium.ir.{module}"))
    target = Target("cuda:80", simulate=True)
    test = functools.partial(judge, target)
    with knobs.compilation.scope():
        knobs.compilation.always_compile = True
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, mutate(getattr(owner, name)))
            recipes = (Recipe(seed, capabilities_of(target.open()), family) for seed in range(500))
            recipe, verdict = next((r, v) for r in recipes if (v := test(r.generate()[0])).failed)
            small, verdict = shrink(recipe, verdict, test, 120)
        print(f"seed {recipe.seed}: {verdict.summary}\n{small}")
        assert verdict.kind != INVALID and len(small.source) < len(recipe.generate()[0].source)
        define.cache_clear()
        assert not test(small).failed, "the kernel fails without the planted bug too"
