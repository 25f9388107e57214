"""Every module of a project that imports Gluon must import."""

import importlib
import itertools
import re
import sys
from pathlib import Path

import pytest

from . import suites
from .plugin import settings
from .sources import skip_initialisers

_IMPORTS_GLUON = re.compile(r"^\s*(from|import) (triton\.experimental|vllm\.triton_utils)\b.*\bgluon\b", re.MULTILINE)
_IS_HEAVY = re.compile(r"sglang$|vllm\.models(\.\w+){0,2}$")
"""Packages whose `__init__.py` brings a whole server or model."""


def modules(about, checkout):
    root = Path(checkout, about.package).parents[about.depth - 1]
    sys.path.append(str(root))
    for path in sorted(Path(checkout, about.package).rglob("*.py")):
        if _IMPORTS_GLUON.search(path.read_text()):
            yield ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


CHECKOUTS = {about: checkout for name, about in suites.PROJECTS.items() if (checkout := getattr(settings, name))}


@pytest.mark.parametrize("module", [name for pair in CHECKOUTS.items() for name in modules(*pair)])
def test_it_imports(module):
    if module.startswith("aiter."):
        importlib.import_module(".aiter_cases", __package__)  # It stands in for aiter's core.
    packages = itertools.accumulate(module.split(".")[:-1], "{}.{}".format)
    skip_initialisers(*(name for name in packages if name not in sys.modules and _IS_HEAVY.match(name)))
    importlib.import_module(module)
