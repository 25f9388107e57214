"""Generates a kernel and its launch from a seed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from tritium.tools.conformance.values import NUMBERS
from tritium.tools.fuzz import tiles  # noqa: F401 - it registers its rules
from tritium.tools.fuzz.aliases import aliased_views
from tritium.tools.fuzz.arithmetic import dense_arithmetic
from tritium.tools.fuzz.choices import Edit, Edits, Node, Path
from tritium.tools.fuzz.dot_loops import dot_loop
from tritium.tools.fuzz.kernel import Kernel, Writer
from tritium.tools.fuzz.rows import row_sweeps
from tritium.tools.fuzz.statements import define, statements, store_variables
from tritium.tools.fuzz.vectors import long_vector

FAMILIES = {"general": 3.0, "dots": 2.0, "rows": 1.0, "arithmetic": 1.5, "aliases": 1.5, "huge": 1.2}
"""The kinds of kernel, and how often each is drawn."""


@dataclass(frozen=True)
class Recipe:
    """All that decides a kernel."""

    seed: int
    capabilities: frozenset[str]
    family: str | None = None
    edits: Edits = field(default_factory=dict)

    def generate(self) -> tuple[Kernel, Iterable[tuple[Path, Edit]]]:
        """The kernel, and the edits that might simplify it."""
        root = Node(self.seed, self.edits, {})
        weights = FAMILIES | {"dots": FAMILIES["dots"] * ("dot" in self.capabilities)}
        family = self.family or root.weighted("family", weights)
        kernel = self._write(root, family, is_far=True)
        # The interpreter shares the pass that widens addresses, so it is given a kernel that needs none.
        near = self._write(root, family, is_far=False) if family == "huge" else None
        return replace(kernel, near=near), root.offers

    def _write(self, root: Node, family: str, is_far: bool) -> Kernel:
        types = [dtype for dtype in NUMBERS if dtype != "float64" or "fp64" in self.capabilities]
        dtypes = ["int32", "float32", *(root.pick(f"type {i}", types) for i in range(2))]
        choices = [16, 32, 64, 8, 4, 2, 1, 128, 256] + [3, 12, 24, 48, 80, 96] * root.chance("odd sizes", 0.2)
        sizes = [root.pick(f"size {i}", choices, lambda size: 3 if 16 <= size <= 64 else 1) for i in range(3)]
        writer = Writer(root.pick("programs", [1, 2, 3]), dtypes, sizes, self.capabilities, is_far)
        if family == "arithmetic":
            dense_arithmetic(writer, root / "arithmetic")
            warps = root.weighted("warps", {4: 1, 8: 1, 2: 1})
        elif family == "rows":
            row_sweeps(writer, root / "rows")
            warps = root.weighted("warps", {4: 4, 2: 2, 8: 2})
            warps = 1 if root.chance("lone warp", 0.1) else warps
        elif family == "aliases":
            aliased_views(writer, root / "aliases")
            warps = root.weighted("warps", {4: 6, 8: 3, 2: 1})
        elif family == "huge" and not ("dot" in self.capabilities and root.chance("matrices", 0.5)):
            long_vector(writer, root / "vector")
            warps = root.weighted("warps", {4: 4, 1: 1, 8: 1})
        elif family in ("dots", "huge"):
            fewest = dot_loop(writer, root / "dots", is_huge=family == "huge")
            warps = max(fewest, root.weighted("warps", {4: 8, 8: 6, 2: 1, 16: 0.7}))
        else:
            for node in root.several("first", 1, 2):
                define(writer, node)
            statements(writer, root, "body", 2, 5)
            warps = root.weighted("warps", {4: 4, 1: 2, 2: 2, 8: 2})
        store_variables(writer, root / "results", writer.variables)
        options = {"num_warps": warps, "num_stages": root.weighted("stages", {3: 4, 1: 1, 2: 2, 4: 2, 5: 1})}
        options |= {"speculate": False} if root.chance("no guards", 0.1) else {}
        options |= {"num_ctas": 2} if root.chance("clusters", 0.05) and "clusters" in self.capabilities else {}
        options |= {"split_sums": True} if root.chance("split", 0.2) and "split_sums" in self.capabilities else {}
        if root.chance("own blocks", 0.5) and "pack_programs" in self.capabilities:
            options |= {"pack_programs": False}
        if root.chance("cut", 0.15) and "split_sums" in self.capabilities:
            options |= {"tile_pieces": root.pick("pieces", [2, 4, 16])}
        options |= {"enable_fp_fusion": False} if family == "arithmetic" else {}
        return writer.finish(options)
