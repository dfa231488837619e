"""Deployed against analytic spike times, accumulated a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mapper.deployment.coding import Differences
from mapper.deployment.host import Host
from snn_base.compiled import compiled
from snn_base.rows import Sums
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints
from snn_models.model import Model
from spikeport.results.records.examples import Histogram
from spikeport.results.records.spikes import Errors, WindowUse

_EDGES = 10.0 ** (np.arange(-68, 3) / 4)
_VALUES_AT_ONCE = 250_000


class ErrorSums(Sums):
    """Running sums of one error a column, from which any group of columns is summarised."""

    ADDED, LARGEST = ("count", "total", "squares"), ("largest",)

    def __init__(self, columns: int) -> None:
        self.count, self.total, self.squares, self.largest = np.zeros((4, columns))

    def add(self, errors: Floats, first: int = 0) -> None:
        """[sample, column], from column `first` on; NaN is left out."""
        sums = (self.count, self.total, self.squares, self.largest)
        _accumulate(np.ascontiguousarray(errors), *(array[first:] for array in sums))

    def summary(self, columns: slice | np.ndarray = slice(None)) -> Errors:
        count = self.count[columns].sum()
        if not count:
            return Errors()
        return Errors(
            max=self.largest[columns].max(),
            rms=np.sqrt(self.squares[columns].sum() / count),
            bias=self.total[columns].sum() / count,
        )


def errors_of(differences: Floats) -> Errors:
    (sums := ErrorSums(1)).add(differences.reshape(-1, 1))
    return sums.summary()


@compiled
def _accumulate(
    errors: Floats, count: Floats, total: Floats, squares: Floats, largest: Floats
) -> None:
    for row in errors:
        for column in range(len(row)):
            error = row[column]
            if error == error:
                count[column] += 1
                total[column] += error
                squares[column] += error * error
                largest[column] = max(largest[column], abs(error))


def step_errors(network: Model, host: Host, analytic: Sequences, deployed: Sequences) -> ErrorSums:
    """Of the outputs in each step, whose errors a readout that pools the steps can cancel."""
    sums, size = ErrorSums(1), 1 + _VALUES_AT_ONCE // max(analytic.shape[2], network.n_outputs)
    steps = np.flatnonzero(np.arange(analytic.steps) < analytic.lengths[:, None])
    for part in np.split(steps, range(size, len(steps), size)):
        wanted, found = (one.matrix[part].toarray() for one in (analytic, deployed))
        sums.add((host.decode(found) - network.decode(wanted)).reshape(-1, 1))
    return sums


class Deviations(Sums):
    """Of the model's spiking neurons, as the deployment's coding compares them."""

    ADDED = (
        *("sums", "step_errors", "silent", "outside", "early", "late"),
        *("samples", "samples_past", "use_total", "clipped", "analytic_spikes"),
    )
    LARGEST = ("use_max",)

    def __init__(self, network: Model, outputs: Ints) -> None:
        self.network, self.outputs = network, outputs - network.n_inputs
        self.analytic_spikes: list[Floats] = []  # sums by neuron, if they fire any number of times
        self.sums, self.step_errors = ErrorSums(network.n_neurons), ErrorSums(1)
        self.silent, self.outside = np.zeros((2, network.n_neurons))
        self.early, self.late = np.zeros((2, len(_EDGES) - 1), dtype=np.int64)
        self.samples = self.samples_past = 0
        self.clipped: list[Ints] = []  # sums by level, the inputs first, if the coding clips
        self.use_total = self.use_max = 0.0

    def add(self, found: Differences, clipped: Ints | None, host: Host) -> Floats:
        """Returns each sample's largest output deviation."""
        self.sums.add(found.errors)
        if found.unpooled:
            self.step_errors += step_errors(self.network, host, *found.unpooled)
        self.silent += found.silent.sum(axis=0)
        self.outside += found.outside.sum(axis=0)
        self.clipped += [] if clipped is None else [clipped.sum(axis=0)]
        if found.analytic_counts is not None:
            self.analytic_spikes.append(found.analytic_counts.sum(axis=0))
        use = found.needed[:, self.outputs].max(axis=1)
        self.samples += len(use)
        self.samples_past += int(found.outside[:, self.outputs].any(axis=1).sum())
        self.use_total, self.use_max = self.use_total + use.sum(), max(self.use_max, use.max())
        errors = found.errors[:, self.outputs]
        for bins, sizes in ((self.early, -errors[errors < 0]), (self.late, errors[errors > 0])):
            bins += np.histogram(np.clip(sizes, _EDGES[0], _EDGES[-1]), _EDGES)[0]
        return np.fmax.reduce(np.abs(errors), axis=1, initial=0)

    def counts(self) -> dict[str, Any]:
        """Its part of a report's `Counts`."""
        clipped = np.sum(self.clipped) / self.samples if self.clipped else None
        return {"silent": self.silent[self.outputs].sum() / self.samples, "clipped": clipped}

    def levels(self) -> Iterator[dict[str, Any]]:
        """Its part of each `Level`."""
        network, samples, clipped = self.network, self.samples, np.sum(self.clipped, axis=0)
        fired = np.sum(self.analytic_spikes, axis=0)
        for level, span in enumerate(network.level_slices[1:], start=1):
            columns = slice(span.start - network.n_inputs, span.stop - network.n_inputs)
            yield {
                "level": level,
                "name": network.level_names[level - 1],
                "clipped": clipped[level] / samples if self.clipped else None,
                "analytic_spikes": fired[columns].sum() / samples if fired.ndim else None,
                "neurons": network.neurons_by_level[level - 1],
                "deviation": self.sums.summary(columns),
                "silent": self.silent[columns].sum() / samples,
                "outside_window": self.outside[columns].mean() / samples,
            }

    def window_use(self, chips: int) -> WindowUse:
        return WindowUse(
            mean=self.use_total / self.samples,
            max=self.use_max,
            samples_past=self.samples_past // chips,
            spikes_outside=self.outside.mean() / self.samples,
        )

    def histogram(self) -> Histogram:
        exact = int(self.sums.count[self.outputs].sum() - self.early.sum() - self.late.sum())
        return Histogram(_EDGES, self.early, self.late, exact)
