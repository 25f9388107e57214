import re
import subprocess
import sys

import pytest

from tritium.backends import plugins
from tritium.ir.text import parse, print_op
from tritium.tools.conformance.runner import Target
from tritium.tools.fuzz.generator import FAMILIES, Recipe
from tritium.tools.fuzz.trial import AGREED, MISMATCH, Verdict, capabilities_of, execute, judge, shrink

INSTALLED = {plugin.target for plugin in plugins()}
TARGETS = [
    t for t in (Target("cpu"), Target("cuda:90", True), Target("cuda:80", True)) if t.name.split(":")[0] in INSTALLED
]
EVERYTHING = capabilities_of(Target("interpreter").open())


def test_a_seed_gives_the_same_kernel_in_every_process():
    command = [sys.executable, "-m", "tritium.tools.fuzz", "interpreter", "--show", "--count=5", "--seed=7"]
    shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    kernels = [str(Recipe(seed, EVERYTHING).generate()[0]) for seed in range(7, 12)]
    assert shown == "\n".join(kernels) + "\n" and len(set(kernels)) == 5


def test_undeclared_features_are_not_generated():
    sources = "".join(Recipe(seed, frozenset()).generate()[0].source for seed in range(40))
    assert not re.search("tl.dot|atomic|float64|float8", sources)


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("seeds", [range(3), pytest.param(range(3, 100), marks=pytest.mark.full)], ids=["few", "many"])
def test_targets_agree_with_the_interpreter(target, family, seeds):
    for seed in seeds:
        kernel, _ = Recipe(seed, capabilities_of(target.open()), family).generate()
        verdict = judge(target, kernel)
        assert not verdict.failed, f"seed {seed}: {verdict.summary}\n{kernel}\n{verdict.details}"


@pytest.mark.full
@pytest.mark.skipif("hip" not in INSTALLED, reason="the AMD backend is not installed")
def test_a_large_scaled_product_whose_registers_need_evictions():
    target = Target("hip:gfx942", True)
    kernel, _ = Recipe(7, capabilities_of(target.open())).generate()
    assert "dot_scaled" in kernel.source and judge(target, kernel).kind == AGREED


@pytest.mark.parametrize("seed", range(10))
def test_the_tile_ir_of_a_random_kernel_reads_back(seed):
    kernel, _ = Recipe(seed, EVERYTHING).generate()
    text = execute(Target("interpreter").open(), kernel)[1].asm["ttir"]
    assert print_op(parse(text), locations=True) == text


def test_shrinking_keeps_the_fault_and_the_kernel_valid():
    def has_scan(kernel):
        return Verdict(MISMATCH if "tl.cumsum" in kernel.source else AGREED)

    recipes = (Recipe(seed, EVERYTHING, "general") for seed in range(100))
    recipe = next(recipe for recipe in recipes if has_scan(recipe.generate()[0]).failed)
    small, verdict = shrink(recipe, Verdict(MISMATCH), has_scan, 60)
    assert verdict.failed and len(small.source) < min(400, len(recipe.generate()[0].source) / 3)
    assert judge(Target("interpreter"), small).kind == AGREED


@pytest.mark.full
@pytest.mark.skipif("hip" not in INSTALLED, reason="the AMD backend is not installed")
def test_reads_of_lds_that_direct_copies_from_pointers_follow():
    target = Target("hip:gfx950", True)
    kernel, _ = Recipe(1283, capabilities_of(target.open())).generate()
    assert judge(target, kernel).kind == AGREED
