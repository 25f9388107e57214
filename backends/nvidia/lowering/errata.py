"""Changes to finished PTX that steer round faults of ptxas. They come last, as LLVM forms some of the code at fault."""

from __future__ import annotations

import re

from tritium.backends.nvidia.chips import chip_numbered

_INSTRUCTION = re.compile(
    r"^\s*(min|max|mov|cvt|neg|sub|mul|mad)(?:\.lo|\.[su](?:16|32))?\.([bsu](?:8|16|32))\s+(%rs?\d+),([^;]*);",
    re.MULTILINE,
)
_IDENTITIES = {
    "s32": "prmt.b32 {0}, {0}, 0, 0x3210;",
    "s16": "{{ .reg .b32 t; cvt.u32.u16 t, {0}; prmt.b32 t, t, 0, 0x3210; cvt.u16.u32 {0}, t; }}",
    "s64": "{{ .reg .b32 l, h; mov.b64 {{l, h}}, {0}; prmt.b32 h, h, 0, 0x3210; mov.b64 {0}, {{l, h}}; }}",
}
_WRAPPING = re.compile(r"^\s*(?:abs|neg(?=\.s16))\.(s16|s32|s64)\s+(%r[sd]?\d+),[^;]*;", re.MULTILINE)
_WIDE_ADDEND = re.compile(r"(?<=\n\t)(add\.s64\s+%rd\d+, %rd\d+), (-?\d{10,});")
_WIDE_ARITHMETIC = re.compile(r"^\s*(?:mul|mad|shl|add|sub|neg)\.\S+\s+(%rd\d+),", re.MULTILINE)
_HALVES = re.compile(r"\bmov\.b64\s+\{(\w+|%r\d+), (%r\d+)\}, (%rd\d+);")
_ABOVE_A_NEGATIVE = re.compile(r"\bsetp\.(ge|gt)((?:\.ftz)?\.f32\s+(%p\d+), %[rf]\d+, 0f([89A-F]\w{7}|0{8});)")


def steer_round_faults(ptx: str, arch: int) -> str:
    ptx = keep_extrema_apart(keep_nan_unordered(keep_wrapping(shift_for_high_words(ptx))), arch)
    return hide_wide_addends(ptx) if chip_numbered(arch).has("fragile_addends") else ptx


def shift_for_high_words(ptx: str) -> str:
    """ptxas 12.8 to 13.4 take `high(a * b) * c` for `a * high(b * c)` if a loop changes only `a`, and the word is got
    by unpacking. A shift is understood rightly, and assembles to nothing either."""
    computed = set(_WIDE_ARITHMETIC.findall(ptx))

    def shifted(match: re.Match[str]) -> str:
        low, high, whole = match.groups()
        first = f"cvt.u32.u64 {low}, {whole}; " * low.startswith("%")
        text = f"{{ .reg .b64 top; {first}shr.u64 top, {whole}, 32; cvt.u32.u64 {high}, top; }}"
        return text if whole in computed else match[0]

    return _HALVES.sub(shifted, ptx)


def hide_wide_addends(ptx: str) -> str:
    """ptxas 12.9 and 13.0 crash on some uses of one value plus 2^32, and plus 2^32 + 1. An identity permutation
    hides such constants, in the lines that LLVM writes: those are decimal, and have no predicate."""

    def hidden(match: re.Match[str]) -> str:
        return f"{{ .reg .b64 n; mov.b64 n, {match[2]}; {_IDENTITIES['s64'].format('n')} {match[1]}, n; }}"

    return _WIDE_ADDEND.sub(lambda match: match[0] if abs(int(match[2])) < 2**31 else hidden(match), ptx)


def keep_wrapping(ptx: str) -> str:
    """The lowest integer is its own negation and absolute value. ptxas 13.0 takes an absolute value for non-negative,
    and keeps 32768 as the result of either on 16 bits. An identity permutation hides where the value came from."""
    return _WRAPPING.sub(lambda match: f"{match[0]}\n\t{_IDENTITIES[match[1]].format(match[2])}", ptx)


def keep_nan_unordered(ptx: str) -> str:
    """ptxas 13.0 folds `abs(x) >= c` and `exp2(x) >= c` to true for c <= 0, though x may be NaN. It leaves alone the
    negation of the opposite comparison, which assembles to the same instruction."""

    def negated(match: re.Match[str]) -> str:
        opposite = {"ge": "ltu", "gt": "leu"}[match[1]]
        return f"setp.{opposite}{match[2]}\n\tnot.pred {match[3]}, {match[3]};"

    return _ABOVE_A_NEGATIVE.sub(negated, ptx) if "abs." in ptx or "ex2." in ptx else ptx


def keep_extrema_apart(ptx: str, arch: int) -> str:
    """For sm_90 and sm_100, ptxas 12.8 and 13.0 fuse a signed `min(min(a, -b), c)` into one instruction, and lose the
    negation. If a kernel has an extremum of what may be a negation, an identity permutation separates chained ones.

    PTX for an older chip gets it too, as the driver may assemble that for one of these."""
    if chip_numbered(arch).has("sound_extrema") or (ptx.count("min.s") < 2 and ptx.count("max.s") < 2):
        return ptx
    readers: dict[str, list[tuple[str, str]]] = {}
    negations = []
    for opcode, _, result, sources in _INSTRUCTION.findall(ptx):
        for source in re.findall(r"%rs?\d+", sources):
            readers.setdefault(source, []).append((opcode, result))
        if opcode in ("neg", "sub", "mul", "mad"):
            negations.append(result)

    def reached(registers: list[str]) -> set[str]:
        """The opcodes that read these registers, or copies of them."""
        seen, opcodes = set(registers), set()
        while registers:
            for opcode, result in readers.get(registers.pop(), ()):
                opcodes.add(opcode)
                if opcode in ("mov", "cvt") and result not in seen:
                    seen.add(result)
                    registers.append(result)
        return opcodes

    def separate(match: re.Match[str]) -> str:
        line, opcode, type, result = match[0], match[1], match[2], match[3]
        is_chained = opcode in exposed and type in _IDENTITIES and opcode in reached([result])
        return f"{line}\n\t{_IDENTITIES[type].format(result)}" if is_chained else line

    exposed = reached(negations) & {"min", "max"}
    return _INSTRUCTION.sub(separate, ptx) if exposed else ptx
