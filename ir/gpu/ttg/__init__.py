"""The dialect that all GPUs share. With `tt`, `arith` and `scf` on tensors that have layouts, it is the layout IR."""

from tritium.ir.gpu.ttg import migration as _migration  # noqa: F401  (it registers itself)
from tritium.ir.gpu.ttg.aliases import PASSING, aliases_of, allocations_of, buffer_users, may_write
from tritium.ir.gpu.ttg.buffers import (
    BufferType,
    LocalAlloc,
    LocalDealloc,
    LocalLoad,
    LocalStore,
    Reinterpret,
    Slice,
    Slot,
    View,
    Window,
    buffer_type,
)
from tritium.ir.gpu.ttg.constraints import Constrained, Constraints, Transfer, positions
from tritium.ir.gpu.ttg.copies import AsyncCommit, AsyncCopy, AsyncWait, PrefetchCache, ScheduleFence
from tritium.ir.gpu.ttg.explicit import (
    ClusterBarrier,
    Explicit,
    Finish,
    KeepAlive,
    LocalAtomic,
    LocalGather,
    LocalScatter,
    MayLag,
    Meet,
    OperandLayouts,
    OrderedByHand,
    Remote,
    Scattered,
    Signal,
    Watch,
    Worker,
)
from tritium.ir.gpu.ttg.facts import (
    AccessFacts,
    Allocation,
    IndependentIterations,
    OncePerElement,
    PinnedLayout,
    SharedDivisor,
)
from tritium.ir.gpu.ttg.kernel import KernelInfo, Phase
from tritium.ir.gpu.ttg.lives import Life, lives, outside_loops
from tritium.ir.gpu.ttg.parts import AddParts, PartOf, Piece, ProgramOf, Turns
from tritium.ir.gpu.ttg.roles import ClusterRank, Role, Specialize, role_of
from tritium.ir.gpu.ttg.tensors import ConvertLayout, MatrixProduct, Mma
from tritium.ir.gpu.ttg.tile_constraints import constraints_of
from tritium.ir.gpu.ttg.tokens import Arrival, Fill, Stall, Start, Wait, started_since

__all__ = [
    "AccessFacts", "AddParts", "Allocation", "Arrival", "AsyncCommit", "AsyncCopy", "AsyncWait", "BufferType",
    "ClusterBarrier", "ClusterRank", "Constrained", "Constraints", "ConvertLayout", "Explicit", "Fill", "Finish",
    "IndependentIterations", "KeepAlive", "KernelInfo", "Life", "LocalAlloc", "LocalAtomic", "LocalDealloc",
    "LocalGather", "LocalLoad", "LocalScatter", "LocalStore", "MatrixProduct", "MayLag", "Meet", "Mma",
    "OncePerElement", "OperandLayouts", "OrderedByHand", "PASSING", "PartOf", "Phase", "Piece", "PinnedLayout",
    "PrefetchCache", "ProgramOf", "Reinterpret", "Remote", "Role", "Scattered", "ScheduleFence", "SharedDivisor",
    "Signal", "Slice", "Slot", "Specialize", "Stall", "Start", "Transfer", "Turns", "View", "Wait",
    "Watch", "Window", "Worker", "aliases_of", "allocations_of", "buffer_type", "buffer_users", "constraints_of",
    "lives", "may_write", "outside_loops", "positions", "role_of", "started_since",
]  # fmt: skip
