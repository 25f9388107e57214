"""The local simplifications that `canonicalize` applies. None changes a result, except as `tensors.accumulate` says."""

from tritium.ir.tile.folds import accesses, control, floats, integers, tensors

RULES = integers.rules + floats.rules + tensors.rules + accesses.rules + control.rules
