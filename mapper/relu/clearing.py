"""How each level clears itself, so that the next sample can follow before the last has ended.

Times are steps, and currents are in units of the least weight. A change of current at time t acts
from step t + 1.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles import Neuron
from hardware_profiles.neurons.base import PULSES_TO_THRESHOLD
from mapper.errors import DoesNotFitError
from mapper.relu.references import KICK_PULSES, LIFT_PULSES, Changes
from snn_base.convolution import Bundle
from snn_base.values import Floats

# Shares of the largest change of current: for a neuron's weights of one sign, and its self-synapse.
_LOAD_SHARE, _INHIBITION_SHARE = 1 / 5, 1 / 4
_GUARD_SHARE = 1 / 32  # of a window
_GRAINS = 64  # in a self-synapse; changes are whole grains, so that each takes a single synapse


class Turn(NamedTuple):
    """A level's part in one sample."""

    name: str
    start: int  # the first step in which a spike of the sample can arrive
    end: int  # when its neurons fire for their lowest value
    is_pool: bool
    load: tuple[float, float] = (0.0, 0.0)  # the most that one step's spikes add, and take away


class Clearing:
    """No clearing: the host resets the chip between two samples."""

    streams = False

    def __init__(self, neuron: Neuron, window: float) -> None:
        self.neuron, self.window = neuron, window
        self.turns: list[Turn] = []

    def guard(self, is_pool: bool) -> int:
        """How many steps sooner a level listens, as a value far too large fires in the lift."""
        return LIFT_PULSES - 1

    def slopes(self, shares: Bundle, slopes: Floats, reach: Floats) -> Floats:
        """Those that leave room for the clearing."""
        return slopes

    def prepared(self, turn: Turn, threshold: float) -> tuple[float, float | None, float]:
        """Take note of a level. Returns its threshold, any kick of its own, and its inhibition."""
        self.turns.append(turn)
        return threshold, None, 0.0

    def close(self, changes: list[Changes]) -> dict[str, Any]:
        """Add the clearing to each level's changes. Returns what a program must know of it."""
        return {}

    def _stream(self, period: int) -> dict[str, Any]:
        starts = tuple(turn.start for turn in self.turns)
        return {"stream_period": period, "stream_starts": starts}


class ByReset(Clearing):
    """The chip zeroes a level's currents and potentials at a fixed step of each period.

    That needs no spikes, and is not priced. Lava does not wrap a step's input sum as the chip does,
    so it can differ on a sample for which our engine reports an overflow.
    """

    streams = True

    def close(self, changes: list[Changes]) -> dict[str, Any]:
        # A spike may be a step late, and a pool's self-inhibition must arrive before the reset.
        latency = int(self.neuron.transit + 1)
        resets = [turn.end + KICK_PULSES + latency * turn.is_pool for turn in self.turns]
        for level, reset in zip(changes, resets, strict=True):
            level.pop(reset - 1, None)  # the reset ends the kick
        period = max(reset - turn.start for turn, reset in zip(self.turns, resets, strict=True))
        return self._stream(period) | {"reset_offsets": tuple(step % period for step in resets)}


class ByFloor(Clearing):
    """The potential is driven into its lower limit, which forgets it, and lifted back to 0.

    Nothing forgets a current, so a spike too few or too many would stay in its targets for ever.
    Each neuron therefore keeps count in its own current: it inhibits itself with every spike, and
    gets that back once in a period. One that owes a spike fires an extra one, and one that is ahead
    skips one. No step's input may wrap, whichever spikes meet in it, as that would spoil the count.
    Each neuron takes about seven more reference synapses and one from itself, all of them billed.

    Loihi 1's floor, −(2²³ − 1), is that of Lava's and nengo-loihi's emulators. brian2-loihi has
    none, so it cannot run such a stream.
    """

    streams = True

    def __init__(self, neuron: Neuron, window: float) -> None:
        super().__init__(neuron, window)
        self.most = neuron.headroom().threshold // PULSES_TO_THRESHOLD  # in one step
        self.inhibition = _power_of_two((self.most + 1) * _INHIBITION_SHARE)
        self.grain = max(self.inhibition // _GRAINS, 1)

    def guard(self, is_pool: bool) -> int:
        """At the floor, a sum only loses the part of such a spike that is clipped anyway."""
        most = super().guard(is_pool)
        return most if is_pool else min(most, int(self.window * _GUARD_SHARE))

    def slopes(self, shares: Bundle, slopes: Floats, reach: Floats) -> Floats:
        load = np.maximum(np.max(loads(shares), axis=0), 1e-9)
        slopes = np.minimum.reduce(
            [slopes, _LOAD_SHARE * self.most / load, self.most / (reach + load)]
        )
        return np.minimum(slopes, (self.most - np.max(slopes * load)) / reach)

    def prepared(self, turn: Turn, threshold: float) -> tuple[float, float | None, float]:
        if not turn.is_pool:
            turn = turn._replace(load=(turn.load[0], turn.load[1] + self.inhibition))
        self.turns.append(turn)
        up, down = self._room(turn)
        if min(up, down) < self.most / 2 - self.grain:
            raise DoesNotFitError(
                f"{turn.name} can get a current of {max(turn.load):g} in one step, which leaves "
                f"too little of the {self.most:g} that {self.neuron.profile.name} takes to clear "
                "it. Use more --weight-bits, or leave out --stream."
            )
        # The lift must end in one change, and a bias can add half of the largest kick to it.
        return min(threshold, LIFT_PULSES * down - self.most / 2), up, self.inhibition

    def _room(self, turn: Turn) -> tuple[float, float]:
        """The largest changes of current, up and down, that the turn's spikes leave room for."""
        up, down = ((self.most - load) // self.grain * self.grain for load in turn.load)
        return up, down

    def close(self, changes: list[Changes]) -> dict[str, Any]:
        busy = list(map(self._busy, self.turns, changes))
        period = max(
            steps + next(count for count in itertools.count(2) if self._descent(turn, count))
            for turn, steps in zip(self.turns, busy, strict=True)
        )
        for turn, steps, level in zip(self.turns, busy, changes, strict=True):
            # It begins its next turn without a current, either at 0 or still at the floor.
            currents = [self._kicked(turn), *self._descent(turn, period - steps), *self._rise(turn)]
            size, time = len(next(iter(level.values()))), turn.end + KICK_PULSES - 1
            for step, change in enumerate(np.diff(currents)):  # the first ends the kick
                level[time + step] = np.full(size, change)
        return self._stream(period)

    def _busy(self, turn: Turn, changes: Changes) -> int:
        """The steps of a period that are not free for the descent.

        A level can listen while it rises, unless it needs its inputs at once, the rise would meet
        other changes, or its inputs could hold it at the floor.
        """
        rise, listening = self._rise(turn), min(changes) + 1 - turn.start
        waits = turn.is_pool or len(rise) > listening or rise[0] < turn.load[1] - self.inhibition
        return turn.end + KICK_PULSES - turn.start + waits * len(rise)

    def _kicked(self, turn: Turn) -> float:
        """The current of a neuron that has fired, until the descent."""
        return 0.0 if turn.is_pool else self._room(turn)[0] - self.inhibition

    def _descent(self, turn: Turn, count: int) -> list[float]:
        """Currents that reach the floor and end at 0 in so many steps, with the fewest changes."""
        (up, down), kicked, steps = self._room(turn), self._kicked(turn), np.arange(1, count + 1)
        # Since its spike, a neuron has had the kick at most. A pool stays below its threshold.
        height = turn.load[0] if turn.is_pool else KICK_PULSES * kicked
        for changes in steps:
            currents = np.maximum(kicked - down * steps.clip(max=changes), -up * (count - steps))
            if currents[-1] == 0 and height + currents.sum() <= -self.neuron.floor_depth:
                return list(currents)
        return []

    def _rise(self, turn: Turn) -> list[float]:
        """The currents from the floor to 0, or to less than a weight below it, which is as good."""
        current = _power_of_two(min(self._room(turn)))
        steps, rest = divmod(self.neuron.floor_depth // 1, current)
        return [current] * int(steps) + ([rest] if rest else []) + [0.0]


def _power_of_two(most: float) -> float:
    return float(2 ** np.floor(np.log2(most)))


def loads(synapses: Bundle) -> tuple[Floats, Floats]:
    """[neuron] the sum of its positive weights, and the size of that of its negative ones."""
    sources = max(int(part.sources.max(initial=0)) for part in synapses.parts)
    sizes, total = synapses.total_sizes(), synapses(np.append(np.ones(sources + 1), 0)[None])[0]
    return (sizes + total) / 2, (sizes - total) / 2


def clearing_for(neuron: Neuron, window: float, stream: bool) -> Clearing:
    kinds: dict[str | None, type[Clearing]] = {"floor": ByFloor, "reset": ByReset}
    return (kinds[neuron.clearing] if stream else Clearing)(neuron, window)
