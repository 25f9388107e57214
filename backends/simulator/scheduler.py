"""Runs the programs of a grid, and the runners of each, until all end or none can go on."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import product

import numpy as np

from tritium.backends.simulator.block import Block, ProgramId, Wait
from tritium.backends.simulator.faults import Deadlock, Race, SimulationError, Site

Runner = Iterator[Wait]

_IDLE_ROUNDS = 2000
"""How often every remaining program may poll an unchanged global memory before that counts as a deadlock."""


def run_grid(grid: tuple[int, int, int], start: Callable[[ProgramId], tuple[Block, list[Runner]]]) -> None:
    """Runs programs one after another, x fastest. One that spins on global memory is set aside for the rest."""
    spinning: deque[_Program] = deque()
    with np.errstate(all="ignore"):
        for z, y, x in product(*map(range, reversed(grid))):
            program = _Program(*start((x, y, z)))
            if not program.advance():
                spinning.append(program)
        idle = 0
        while spinning:
            program = spinning.popleft()
            activity = program.block.memory.activity
            if not program.advance():
                spinning.append(program)
            idle = idle + 1 if program.block.memory.activity == activity else 0
            if spinning and idle > _IDLE_ROUNDS * len(spinning):
                raise program.blame(Deadlock("deadlock: the program polls global memory that no other will change"))


class _Program:
    def __init__(self, block: Block, runners: list[Runner]) -> None:
        self.block = block
        self.waits: dict[Runner, tuple[Wait, Site] | None] = dict.fromkeys(runners)

    def advance(self) -> bool:
        """Runs until the program ends (True) or gives way to others."""
        try:
            self.block.idle_polls = 0
            while self.waits and not self.block.spinning:
                self._round()
        except SimulationError as error:
            # A race is often the cause of what went wrong after it.
            try:
                self.block.check_races()
            except Race as race:
                raise self.blame(race) from None
            raise self.blame(error) from None
        if self.waits:
            return False
        try:
            self.block.check_races()
        except Race as race:
            raise self.blame(race) from None
        return True

    def blame(self, error: SimulationError) -> SimulationError:
        error.site = error.site or self.block.site
        error.program_id = self.block.program_id
        return error

    def _round(self) -> None:
        progressed = False
        for runner, waiting in list(self.waits.items()):
            if waiting is None or waiting[0].ready():
                progressed = True
                wait = next(runner, None)
                if wait is None:
                    del self.waits[runner]
                else:
                    self.waits[runner] = wait, self.block.site
        if not progressed:
            stuck = [waiting for waiting in self.waits.values() if waiting is not None]
            reasons = dict.fromkeys(f"\n    waiting for {wait.reason} at {site}" for wait, site in stuck)
            raise Deadlock("deadlock: no warp can go on" + "".join(reasons), stuck[0][1])
