"""From the tile IR to the few ops that the linalg form has words for."""

from __future__ import annotations

from tritium.backends.ascend import npu
from tritium.backends.ascend.chips import CHIPS
from tritium.backends.ascend.options import AscendOptions
from tritium.backends.ascend.passes import carrying
from tritium.backends.ascend.passes.access_plans import Assumptions
from tritium.backends.ascend.passes.accesses import lower_accesses
from tritium.backends.ascend.passes.arithmetic import legalize_arithmetic
from tritium.backends.ascend.passes.chains import break_scalar_chains
from tritium.backends.ascend.passes.comparisons import reword_comparisons
from tritium.backends.ascend.passes.division import divide_exactly
from tritium.backends.ascend.passes.float64 import emulate_float64
from tritium.backends.ascend.passes.fma import emulate_fma
from tritium.backends.ascend.passes.grid import fold_grid
from tritium.backends.ascend.passes.identities import block_identities
from tritium.backends.ascend.passes.indices import clamp_indices
from tritium.backends.ascend.passes.library import expand_library_calls
from tritium.backends.ascend.passes.locks import lock_atomics
from tritium.backends.ascend.passes.masks import square_masks
from tritium.backends.ascend.passes.narrowing import keep_narrowing
from tritium.backends.ascend.passes.ordering import order_accesses
from tritium.backends.ascend.passes.prints import label_prints
from tritium.backends.ascend.passes.proofs import prove_conditions
from tritium.backends.ascend.passes.reductions import expand_folds
from tritium.backends.ascend.passes.reshaping import reshape_accesses
from tritium.backends.ascend.passes.scalarize import scalarize, select_wide_by_element
from tritium.backends.ascend.passes.scopes import enclose_scopes
from tritium.backends.ascend.passes.shuffles import widen_shuffles
from tritium.backends.ascend.passes.signature import check_support, widen_parameters
from tritium.backends.ascend.passes.simt import legalize_simt
from tritium.ir.core import Module
from tritium.ir.tile import rewrites
from tritium.ir.tile.pipeline import clean_up

__all__ = ["REMEDIES", "Assumptions", "lower_for_simd", "prepare_simt", "simplify_for_simd"]

REMEDIES = (
    carrying.pin_atomic_operands,
    carrying.flatten_short_rows,
    carrying.pin_while_loops,
    carrying.pin_other_handovers,
    carrying.pin_reshaped_factors,
    carrying.pin_repetitions,
    select_wide_by_element,
)
"""For a lowered kernel that Huawei's compiler fails on. Each costs copies, and says whether it changed anything."""


def _narrow_language(module: Module) -> None:
    clamp_indices(module)
    rewrites.lower_dot_scaled(module)
    rewrites.lower_dot_precisions(module)
    rewrites.lower_block_pointers(module)
    rewrites.lower_descriptors(module)
    rewrites.lower_float8(module)


def simplify_for_simd(module: Module, assumptions: Assumptions) -> None:
    """Leaves tiles of pointers, which may still be cut."""
    _narrow_language(module)
    check_support(module)
    label_prints(module)
    rewrites.carry_offsets(module)
    clean_up(module)
    prove_conditions(module, assumptions)
    square_masks(module, assumptions)


def lower_for_simd(module: Module, assumptions: Assumptions, options: AscendOptions, frugal: bool = False) -> None:
    """`frugal` leaves to the scalar unit what would make rows of a few elements, each of which takes 32 bytes."""
    is_950 = CHIPS[str(options.arch)].is_950
    widen_shuffles(module)
    reshape_accesses(module, assumptions)
    clean_up(module)
    lower_accesses(module, assumptions, frugal)
    if any(module.body.find(npu.ScopeStart)):
        clean_up(module)
        enclose_scopes(module)
    if options.fold_grid:
        fold_grid(module)
    lock_atomics(module)
    widen_parameters(module)
    expand_folds(module, frugal)
    rewrites.lower_map_elementwise(module)
    clean_up(module)
    reword_comparisons(module, has_wide_vectors=is_950)
    scalarize(module)
    emulate_float64(module)
    expand_library_calls(module)
    emulate_fma(module)
    clean_up(module)
    divide_exactly(module)
    if frugal:
        carrying.rearrange_short_rows(module)
    carrying.hoist_while_conditions(module)
    block_identities(module, keeps_tiles=not is_950)
    legalize_arithmetic(module)
    keep_narrowing(module)
    break_scalar_chains(module)


def prepare_simt(module: Module, folds_grid: bool) -> None:
    """Leaves only what Triton 3.2's TTIR has."""
    _narrow_language(module)
    check_support(module, is_simt=True)
    rewrites.lower_map_elementwise(module)
    rewrites.pad_to_powers_of_two(module)
    rewrites.lower_slices(module)
    order_accesses(module)
    if folds_grid:
        fold_grid(module)
    widen_parameters(module)
    emulate_float64(module, by_element=False)
    expand_library_calls(module, simt=True)
    clean_up(module)
    legalize_simt(module)
