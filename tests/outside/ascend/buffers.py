"""Gives Tritium's and triton-ascend's text of each kernel to the same compiler of Huawei's, and compares the plans."""

import json
import math
import re

from tritium.backends.ascend import toolchain
from tritium.errors import AssemblerError

MOST = 1.1
"""Times the unified buffer that triton-ascend's text takes."""

_PLACED = re.compile(r"pointer_cast\(([^)]*)\).*?memref<((?:\d+x)*)\w+?(\d+)\w*,[^\n]*address_space<ub>")
_SINGLE = re.compile(r"reinterpret_cast .* sizes: \[1(, 1)*\]")


def unified_bytes(planned):
    """The end of the last buffer."""
    ends = [0]
    for function in planned.split("func.func"):
        numbers = dict(re.findall(r"(%\w+) = arith\.constant (\d+) : i64", function))
        for addresses, sizes, bits in _PLACED.findall(function):
            size = math.prod(map(int, sizes.split("x")[:-1])) * int(bits) // 8
            ends += [int(numbers.get(name, 0)) + size for name in addresses.split(", ")]
    return max(ends)


def accesses_by_element(text):
    """The views of a single element of global memory in loops that are marked as moving one tile."""
    lines, count = text.splitlines(), 0
    for number, line in enumerate(lines):
        if _SINGLE.search(line):
            ends = (later for later in lines[number:] if later.lstrip().startswith("}") and "else" not in later)
            depth, marked = len(line) - len(line.lstrip()), False
            for end in ends:
                if len(end) - len(end.lstrip()) < depth:
                    depth, marked = len(end) - len(end.lstrip()), marked or "ExtractedLoadOrStore" in end
            count += marked
    return count


def _measure(path, chip):
    """The bytes of the unified buffer without multibuffering, or None if the kernel is refused. They are kept."""
    record = path.with_suffix(".json")
    if not record.exists():
        try:
            plan = toolchain.run(path.read_text(), (*toolchain.simd_flags(chip), "--enable-auto-multi-buffer=false"))
        except AssemblerError:
            plan = None
        record.write_text(json.dumps(unified_bytes(plan.planned) if plan and plan.planned else None))
    return json.loads(record.read_text())


def compare(results, ours, theirs, chip):
    """The report's lines, and whether no kernel is behind."""
    pairs = {
        (cases["kernels"].get(name), text): f"{case} {name}"
        for case, cases in ours.items()
        for name, text in theirs.get(case, {}).get("kernels", {}).items()
        if text and (name in cases["kernels"] or cases["outcome"] == "failed")
    }
    loaded = {other for own, other in pairs if own}  # A later case finds the kernel loaded, and keeps no text.
    pairs = {(own, other): label for (own, other), label in pairs.items() if own or other not in loaded}
    behind, ratios, elements = {"refused": [], "more buffer": [], "more by element": []}, [], [0, 0]
    for names, label in sorted(pairs.items(), key=lambda pair: pair[1]):
        own, other = (name and results / "kernels" / f"{name}.mlir" for name in names)
        if (allowed := _measure(other, chip)) is None:
            continue
        if (taken := own and _measure(own, chip)) is None:
            behind["refused"].append(label)
            continue
        ratios.append(max(taken, 32) / max(allowed, 32))
        behind["more buffer"] += [f"{label}: {taken} bytes against {allowed}"] * (ratios[-1] > MOST)
        counts = [accesses_by_element(path.read_text()) for path in (own, other)]
        elements = [total + count for total, count in zip(elements, counts, strict=True)]
        behind["more by element"] += [f"{label}: {counts[0]} against {counts[1]}"] * (counts[0] > counts[1])
    lines = [f"  {kind}: {label}" for kind, labels in behind.items() for label in labels]
    mean = math.exp(sum(map(math.log, ratios)) / max(len(ratios), 1))
    accepted = len(ratios) + len(behind["refused"])
    lines.append(
        f"of {len(pairs)} kernels, {accepted} are accepted from triton-ascend, and {len(ratios)} of those from Tritium"
    )
    lines.append(f"unified buffer: {mean:.2f}x in geometric mean; {len(behind['more buffer'])} above {MOST}x")
    lines.append(
        f"accesses by element: {elements[0]} against {elements[1]}; {len(behind['more by element'])} kernels have more"
    )
    return lines, not any(behind.values())
