"""The passes that only AMD needs. Importing this package registers them, and their ops."""

from tritium.backends.amd.passes.buffers import use_buffers
from tritium.backends.amd.passes.instructions import choose_instructions
from tritium.backends.amd.passes.operands import load_operands_in_patches, place_operands

__all__ = ["choose_instructions", "load_operands_in_patches", "place_operands", "use_buffers"]
