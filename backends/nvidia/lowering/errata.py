"""Changes to finished PTX that steer round faults of ptxas. LLVM forms some of the code at fault, so they come last."""

from __future__ import annotations

import re

_INSTRUCTION = re.compile(r"^\s*(min|max|mov|neg|sub|mul|mad)(?:\.lo)?\.[bs]32\s+(%r\d+),([^;]*);", re.MULTILINE)


def keep_extrema_apart(ptx: str, arch: int) -> str:
    """For sm_90 and sm_100, ptxas 12.8 and 13.0 fuse `min(min(a, -b), c)` of s32 into one instruction, and lose the
    negation. If a kernel has an extremum of what may be a negation, an identity permutation separates chained ones."""
    if not 90 <= arch < 120 or (ptx.count("min.s32") < 2 and ptx.count("max.s32") < 2):
        return ptx
    readers: dict[str, list[tuple[str, str]]] = {}
    negations = []
    for opcode, result, sources in _INSTRUCTION.findall(ptx):
        for source in re.findall(r"%r\d+", sources):
            readers.setdefault(source, []).append((opcode, result))
        if opcode in ("neg", "sub", "mul", "mad"):
            negations.append(result)

    def reached(registers: list[str]) -> set[str]:
        """The opcodes that read these registers, or copies of them."""
        seen, opcodes = set(registers), set()
        while registers:
            for opcode, result in readers.get(registers.pop(), ()):
                opcodes.add(opcode)
                if opcode == "mov" and result not in seen:
                    seen.add(result)
                    registers.append(result)
        return opcodes

    def separate(match: re.Match[str]) -> str:
        line, opcode, result = match[0], match[1], match[2]
        is_chained = opcode in exposed and opcode in reached([result])
        return f"{line}\n\tprmt.b32 \t{result}, {result}, 0, 0x3210;" if is_chained else line

    exposed = reached(negations) & {"min", "max"}
    return _INSTRUCTION.sub(separate, ptx) if exposed else ptx
