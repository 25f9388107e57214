"""Damaged IR is either still valid, or refused with a place, the line and a caret."""

import random
import re
from pathlib import Path

import pytest

from tritium.ir.core import CompileError
from tritium.ir.text import parse
from tritium.tools.command import load_everything

ROOT = Path(__file__).parent.parent.parent
TOKEN = re.compile(r'"[^"\n]*"|[%#^@!]?[\w.]+|->|\S')


def lit_inputs():
    files = sorted(path for top in ("ir", "backends", "tools") for path in (ROOT / top).rglob("tests/*.mlir"))
    parts = (part for path in files for part in path.read_text().split("// -----\n"))
    texts = (re.sub(r"(?m)^ *//.*\n", "", part) for part in parts)
    return [text for text in texts if text.strip()]


def mutate(text, rng):
    tokens, lines = list(TOKEN.finditer(text)), text.split("\n")
    token, line = rng.choice(tokens), rng.randrange(len(lines))
    alike = [other[0] for other in tokens if other[0][0] == token[0][0]]
    edits = [
        "",
        token[0] * 2,
        rng.choice(tokens)[0],
        rng.choice(alike),
        rng.choice(alike),
        rng.choice(["-1", "0", "9" * 30, "1.5e400", "none", "[]", "{}", '"\\q"', "\0", "é", "tensor<0xi1>", "true"]),
        token[0][: rng.randrange(len(token[0]))] + chr(rng.randrange(32, 127)),
    ]
    return rng.choice(
        [
            *(text[: token.start()] + edit + text[token.end() :] for edit in edits),
            text[: token.start()],
            "\n".join(lines[:line] + lines[line + 1 :]),
            "\n".join([*lines[:line], rng.choice(lines), *lines[line:]]),
        ]
    )


@pytest.mark.parametrize("seeds", [range(500), pytest.param(range(500, 10_000), marks=pytest.mark.full)], ids=str)
def test_mutated_lit_inputs(seeds):
    load_everything()
    inputs, refused = lit_inputs(), 0
    for seed in seeds:
        rng = random.Random(seed)
        text = mutate(rng.choice(inputs), rng)
        try:
            printed = str(parse(text, "mutant.mlir"))
        except CompileError as error:
            refused += 1
            assert re.match(r"mutant.mlir:\d+:\d+: error: .*\n.*\n\s*\^", str(error)), (seed, str(error))
        else:
            assert str(parse(printed)) == printed, seed
    assert refused > len(seeds) / 2
