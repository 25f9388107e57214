"""Reads NVIDIA's part of the `ttgir` of IR text version 1."""

from __future__ import annotations

import json

from tritium.backends import launch
from tritium.backends.nvidia import nvg
from tritium.backends.nvidia.passes.persistent import mark_persistent
from tritium.ir.core import Builder, Effect, Module, Op, Region
from tritium.ir.core.parser import migration
from tritium.ir.gpu import ttg
from tritium.ir.tile import scf
from tritium.ir.tile.access.assumptions import assume


class _TwoRoles(Op, name="nvg.specialize"):
    own_effects = Effect.OTHER
    producer: Region
    consumer: Region
    registers: tuple[int, ...] = ()


@migration
def _from_version_1(module: Module) -> None:
    attrs, info = module.attrs, ttg.KernelInfo.find(module)
    if info is None or info.target != ttg.KernelInfo.target or info.phase is not ttg.Phase.ORDERED:
        return
    if isinstance(attrs.get("nvg.arrays"), tuple):
        nvg.Arrays(tuple(launch.from_json(json.loads(text)) for text in attrs["nvg.arrays"])).attach(module)
    for guard in (launch.from_json(json.loads(text)) for text in attrs.pop("nvg.guards", ())):
        assume(module, [guard.condition], *next(iter(guard.fallback.items())))
    if attrs.get("nvg.persistent") is True:
        mark_persistent(module, nvg.Persistent())
    if "nvg.maxnreg" in attrs:
        nvg.RegisterLimit(attrs.pop("nvg.maxnreg")).attach(module)
    attrs.pop("nvg.blocks", None)
    for op in list(module.body.walk()):
        if op.name.startswith("nvg."):  # The text names no chip, but only this one had these ops.
            ttg.KernelInfo.update(module, target="cuda:90")
        op.attrs.pop("nvg.gathered", None)
        if isinstance(op, nvg.Wgmma):
            op.asynchronous = op.can_be_asynchronous
        elif isinstance(op, _TwoRoles):
            _to_roles(op, info.warps, attrs.pop("nvg.block_warps") - info.warps)


def _to_roles(old: _TwoRoles, warps: int, added: int) -> None:
    registers, is_single = old.registers or (0, 0), not any(old.producer.find(nvg.Gathered))
    b = Builder.before(old)
    with b.inside(b.insert(ttg.Specialize(Region())).body):
        b.insert(ttg.Role(old.producer, added, "producer", is_single, registers[0]))
        b.insert(ttg.Role(old.consumer, warps, "consumer", registers=registers[1]))
        b.insert(scf.Yield())
    old.detach()
