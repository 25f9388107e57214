"""One name per operation. RDNA 3 and RDNA 4 renamed many instructions without changing what they do."""

import re
from collections.abc import Callable
from functools import cache

_SMALL = {"ubyte": "u8", "sbyte": "i8", "ushort": "u16", "sshort": "i16", "byte": "b8", "short": "b16"}
_RENAMINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"_(e32|e64|e64_dpp|dpp|sdwa)$", ""),
    (r"^v_dual_", "v_"),
    (r"_(nc|num)_", "_"),
    (r"^v_mad_co_", "v_mad_"),
    (r"^v_addc_co_", "v_add_co_ci_"),
    (r"^v_subb(rev)?_co_", r"v_sub\1_co_ci_"),
    (r"^s_(add|sub)_co_ci_", lambda match: {"add": "s_addc_", "sub": "s_subb_"}[match[1]]),
    (r"^s_(add|sub|addk)_co_", r"s_\1_"),
    (r"^s_(and|or)_not([01])_", lambda match: f"s_{match[1]}n{int(match[2]) + 1}_"),
    (r"^v_clz_i32_u32", "v_ffbh_u32"),
    (r"^v_ctz_i32_b32", "v_ffbl_b32"),
    (r"^v_cls_i32", "v_ffbh_i32"),
    (r"^s_clz_i32_u", "s_flbit_i32_b"),
    (r"^s_ctz_i32_", "s_ff1_i32_"),
    (r"^s_cls_i32", "s_flbit_i32"),
    (r"^v_cvt_pk_rtz_", "v_cvt_pkrtz_"),
    (r"^v_cvt_floor_", "v_cvt_flr_"),
    (r"^v_accvgpr_(read|write|mov)_b32", "v_mov_b32"),
    (r"^ds_read", "ds_load"),
    (r"^ds_write", "ds_store"),
    (r"^ds_(load|store)2st64_", r"ds_\1_2addr_stride64_"),
    (r"^ds_(load|store)2_", r"ds_\1_2addr_"),
    (r"^ds_wrxchg_", "ds_storexchg_"),
    (r"_dword(?:x(\d+))?$", lambda match: f"_b{32 * int(match[1] or 1)}"),
    (r"_load_([us]?)(byte|short)_d16", lambda match: f"_load_d16_{match[1]}{match[2]}"),
    (r"_store_(byte|short)_d16_hi", r"_store_d16_hi_\1"),
    (r"(ubyte|sbyte|ushort|sshort|byte|short)(_hi)?$", lambda match: _SMALL[match[1]] + (match[2] or "")),
    (r"_d16_([uib]\d+)_hi$", r"_d16_hi_\1"),
    (r"^ds_(load|store)_([uib]\d+)_(d16|d16_hi)$", r"ds_\1_\3_\2"),
    (r"_atomic_f(min|max)(_x2)?$", lambda match: f"_atomic_{match[1]}_f{64 if match[2] else 32}"),
    (r"_atomic_([su]?)(add|sub|min|max|and|or|xor|swap|cmpswap)(_x2)?$", lambda match: _atomic(*match.groups())),
]


def _atomic(sign: str, operation: str, wide: str | None) -> str:
    return f"_atomic_{operation}_{'i' if sign == 's' else 'u'}{64 if wide else 32}"


@cache
def canonical(mnemonic: str) -> str:
    """`global_load_dwordx4` and `global_load_b128` both give the latter; `v_add_nc_u32_e32` gives `v_add_u32`."""
    for pattern, replacement in _RENAMINGS:
        mnemonic = re.sub(pattern, replacement, mnemonic)
    return mnemonic
