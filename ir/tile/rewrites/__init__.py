"""Rewrites that express some tile ops by others. A backend runs those that its target needs, then `clean_up`."""

from tritium.ir.tile.rewrites.offsets import carry_offsets

__all__ = ["carry_offsets"]
