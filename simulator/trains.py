"""Whole spike trains on a clocked chip, held as events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from snn_base.values import Floats, Ints, NetworkError, Value, frozen_ints

_COLUMNS = ("neurons", "steps", "counts")
_ARRAYS = ("starts", *_COLUMNS)


@dataclass(frozen=True, eq=False)
class Trains(Value):
    """Sample k has the events `starts[k]:starts[k + 1]`, in order of step and then of neuron.

    An event is one or more spikes of one neuron in one step.
    """

    n_neurons: int
    starts: Ints
    neurons: Ints
    steps: Ints
    counts: Ints

    def __post_init__(self) -> None:
        self._set(**{key: frozen_ints(getattr(self, key), key) for key in ("starts", *_COLUMNS)})
        lengths = {len(self.neurons), len(self.steps), len(self.counts), *self.starts[-1:]}
        if len(lengths) > 1 or self.starts[:1].tolist() != [0] or (np.diff(self.starts) < 0).any():
            raise NetworkError("starts, neurons, steps and counts do not describe the same events.")
        outside = (self.neurons < 0) | (self.neurons >= self.n_neurons)
        if (bad := np.flatnonzero(outside | (self.steps < 0) | (self.counts < 1))).size:
            neuron, step, count = (getattr(self, key)[bad[0]] for key in _COLUMNS)
            raise NetworkError(
                f"Neuron {neuron} has {count} spikes in step {step}. Neurons must be from 0 to "
                f"{self.n_neurons - 1}, steps at least 0, and counts at least 1."
            )
        self._check_order()

    def _check_order(self) -> None:
        behind = np.diff(self.steps * self.n_neurons + self.neurons) <= 0
        if (behind & (np.diff(self.samples) == 0)).any():
            raise NetworkError("The events repeat or are out of order; use Trains.from_events.")

    @classmethod
    def deferred(
        cls, n_neurons: int, samples: int, arrays: Callable[[], Sequence[Ints]]
    ) -> "Trains":
        """Trains whose arrays are made when first read, since listing takes longer than running.

        `arrays` gives `starts` and the three columns as int64, and answers for their order.
        """
        trains = object.__new__(cls)
        trains._set(n_neurons=n_neurons, _samples=samples, _arrays=arrays)
        return trains

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in _ARRAYS and (arrays := vars(self).get("_arrays")):
                for key, array in zip(_ARRAYS, arrays(), strict=True):
                    array.flags.writeable = False
                    self._set(**{key: array})
                self._set(_arrays=None)
            return object.__getattribute__(self, name)

    @staticmethod
    def from_events(
        shape: tuple[int, int], samples: Any, neurons: Any, steps: Any, counts: Any = 1
    ) -> "Trains":
        """From events in any order, which add up if they repeat. `shape` is (samples, neurons)."""
        given = np.broadcast_arrays(neurons, steps, samples, counts)
        rows = np.stack(list(map(frozen_ints, given, ("neurons", "steps", "samples", "counts"))))
        if (rows[3] < 0).any() or (rows[2] < 0).any() or (rows[2] >= shape[0]).any():
            raise NetworkError(f"Samples must be from 0 to {shape[0] - 1}, and counts at least 0.")
        rows = rows[:, rows[3] > 0]
        rows = rows[:, np.lexsort(rows[:3])]
        firsts = np.flatnonzero(np.diff(rows[:3], prepend=-1).any(axis=0))
        starts = np.searchsorted(rows[2, firsts], np.arange(shape[0] + 1))
        summed = np.add.reduceat(rows[3], firsts)
        return Trains(shape[1], starts, rows[0, firsts], rows[1, firsts], summed)

    @staticmethod
    def from_log(shape: tuple[int, int], log: Ints) -> "Trains":
        """From rows of (sample, neuron, step, count) that are in order already."""
        return Trains(shape[1], np.searchsorted(log[:, 0], np.arange(shape[0] + 1)), *log.T[1:])

    @staticmethod
    def from_counts(counts: Any) -> "Trains":
        """From [sample, step, neuron] whole numbers."""
        dense = np.asarray(counts)
        if dense.ndim != 3 or (dense[events := dense.nonzero()] % 1).any():
            raise NetworkError("Spike counts must be whole numbers, as [sample, step, neuron].")
        (samples, steps, neurons), shape = events, (len(dense), dense.shape[2])
        return Trains.from_events(shape, samples, neurons, steps, dense[events].astype(np.int64))

    @staticmethod
    def from_times(times: Floats) -> "Trains":
        """From the [sample, neuron] steps of single spikes, with `inf` for none."""
        samples, neurons = np.isfinite(times).nonzero()
        steps = times[samples, neurons].astype(np.int64)
        return Trains.from_events((len(times), times.shape[1]), samples, neurons, steps)

    @staticmethod
    def concatenate(parts: Sequence["Trains"]) -> "Trains":
        """The samples of all parts, of which there is at least one."""
        samples = sum(map(len, parts))
        return Trains.deferred(parts[0].n_neurons, samples, partial(_one_after_another, parts))

    def __len__(self) -> int:
        return vars(self).get("_samples") or len(self.starts) - 1

    def __getitem__(self, part: slice) -> "Trains":
        chosen = np.arange(len(self))[part]
        return self.deferred(self.n_neurons, len(chosen), partial(_of_samples, self, chosen))

    @property
    def samples(self) -> Ints:
        """Each event's sample."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def to_counts(self, steps: int) -> Ints:
        """[sample, step, neuron] the spikes of the first `steps` steps."""
        dense, kept = np.zeros((len(self), steps, self.n_neurons), np.int32), self.steps < steps
        places = (self.samples[kept], self.steps[kept], self.neurons[kept])
        np.add.at(dense, places, self.counts[kept].astype(np.int32))
        return dense

    def joined(self, period: int) -> "Trains":
        """One long sample, in which the chip's state carries over from each to the next."""
        steps = self.steps + self.samples * period
        return Trains.from_events((1, self.n_neurons), 0, self.neurons, steps, self.counts)

    def split(self, period: int, samples: int) -> "Trains":
        """The reverse of `joined`."""
        sample, steps = np.divmod(self.steps, period)
        shape = (samples, self.n_neurons)
        return Trains.from_events(shape, sample, self.neurons, steps, self.counts)


def _of_samples(trains: Trains, chosen: Ints) -> list[Ints]:
    firsts, stops = trains.starts[chosen], trains.starts[chosen + 1]
    parts = [slice(0), *map(slice, firsts.tolist(), stops.tolist())]
    columns = (getattr(trains, key) for key in _COLUMNS)
    joined = (np.concatenate([column[part] for part in parts]) for column in columns)
    return [np.append(0, np.cumsum(stops - firsts)), *joined]


def _one_after_another(parts: Sequence[Trains]) -> list[Ints]:
    starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
    return [starts, *(np.concatenate([getattr(part, key) for part in parts]) for key in _COLUMNS)]


class Arrivals(Trains):
    """Trains whose events keep the order of their arrival within a step, and so may repeat."""

    def _check_order(self) -> None:
        if ((np.diff(self.steps) < 0) & (np.diff(self.samples) == 0)).any():
            raise NetworkError("The events of a sample are not in the order of their steps.")

    def joined(self, period: int) -> Trains:
        steps = self.steps + self.samples * period
        return Arrivals(self.n_neurons, self.starts[[0, -1]], self.neurons, steps, self.counts)
