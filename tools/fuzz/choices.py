"""Random choices that can be simplified one at a time.

A choice depends only on the seed and on its path of labels, never on the choices made before it. So the shrinker can
edit one path and generate again: the rest of the kernel stays as it was, and the result is well typed and in bounds by
the same construction as the original.
"""

from __future__ import annotations

import enum
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
Path = tuple[str, ...]


class Edit(enum.Enum):
    PLAIN = "plain"  # every choice at or below the path takes its first option, and list items vanish
    BYPASS = "bypass"  # the construct at the path gives way to its first operand, or to its body


Edits = Mapping[Path, Edit]


class Node:
    """A place in the tree of choices. `node / "label"` is a child."""

    def __init__(self, seed: int, edits: Edits, offers: dict[tuple[Path, Edit], None], path: Path = ()) -> None:
        self.seed, self.edits, self.path = seed, edits, path
        self.offers = offers  # the edits that could change this kernel, outermost first
        self.plain = edits.get(path) is Edit.PLAIN

    def __truediv__(self, label: object) -> Node:
        child = Node(self.seed, self.edits, self.offers, (*self.path, str(label)))
        child.plain |= self.plain
        if not child.plain:
            self.offers[child.path, Edit.PLAIN] = None
        return child

    def bypassed(self) -> bool:
        if not self.plain and self.path not in self.edits:
            self.offers[self.path, Edit.BYPASS] = None
        return self.edits.get(self.path) is Edit.BYPASS

    def bits(self, salt: object = "") -> int:
        digest = hashlib.blake2b(repr((self.seed, self.path, salt)).encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")

    def pick(
        self,
        label: str,
        options: Sequence[T],
        weight: Callable[[T], float] = lambda _: 1,
        key: Callable[[T], object] = repr,
    ) -> T:
        """Each option draws its own lot, so that the winner stays the same when other options come and go."""
        node = self / label
        if node.plain:
            return options[0]
        return max(options, key=lambda option: (node.bits(key(option)) / 2**64) ** (1 / weight(option)))

    def weighted(self, label: str, weights: Mapping[T, float]) -> T:
        return self.pick(label, [option for option in weights if weights[option]], weights.__getitem__)

    def chance(self, label: str, probability: float) -> bool:
        node = self / label
        return not node.plain and node.bits() < probability * 2**64

    def integer(self, label: str, low: int, high: int) -> int:
        """From low to high inclusive. The plain one is nearest to zero."""
        node = self / label
        return min(max(low, 0), high) if node.plain else low + node.bits() % (high - low + 1)

    def several(self, label: str, low: int, high: int) -> Iterator[Node]:
        parent = self / label
        items = (parent / index for index in range(low + parent.bits() % (high - low + 1)))
        return (item for item in items if not item.plain)
