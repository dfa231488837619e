"""Deployed against analytic spike times, accumulated a chunk at a time."""

import numpy as np

from snn_base.compiled import kernel
from snn_base.sums import Sums
from snn_base.values import Floats
from snn_models.model import Model
from snn_models.relu.network import ReluNetwork
from spikeport.results.measurements import Errors, Histogram, WindowUse

_ROUNDING = 1e-6
_EDGES = 10.0 ** (np.arange(-68, 3) / 4)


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


@kernel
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


class Deviations(Sums):
    """Times come as [sample, spiking neuron] arrays in windows, `inf` for silence."""

    ADDED = (
        "sums",
        "silent",
        "outside",
        "early",
        "late",
        "samples",
        "samples_past",
        "use_total",
        "clipped",
    )
    LARGEST = ("use_max",)

    def __init__(self, network: Model) -> None:
        self.outputs = network.outputs - network.n_inputs
        self.coded = isinstance(network, ReluNetwork)  # then a value of 0 lies at the very end
        self.hidden = np.ones(network.n_neurons, dtype=bool)
        self.hidden[self.outputs] = False
        self.sums = ErrorSums(network.n_neurons)
        self.silent, self.outside = np.zeros((2, network.n_neurons))
        self.early, self.late = np.zeros((2, len(_EDGES) - 1), dtype=np.int64)
        self.samples = self.samples_past = 0
        self.clipped = np.zeros(len(network.level_slices))  # by level, the inputs first
        self.use_total = self.use_max = 0.0

    def add(self, analytic: Floats, deployed: Floats, horizon: float) -> Floats:
        """Returns each sample's largest output deviation. No output is read past `horizon`."""
        silent, outside = np.isinf(deployed), analytic > 1 + _ROUNDING * self.coded
        errors = np.where(silent, 1.0, deployed)
        if horizon < np.inf:
            errors[:, self.outputs] = deployed[:, self.outputs].clip(max=horizon)
        # The chip stops at the window's end, and a hidden spike after that harms nothing.
        errors -= np.where(outside & self.hidden, 1.0, analytic)
        errors[silent & outside & self.hidden] = np.nan
        self.sums.add(errors)
        self.silent += silent.sum(axis=0)
        self.outside += outside.sum(axis=0)
        use = analytic[:, self.outputs].max(axis=1)
        self.samples += len(use)
        self.samples_past += int((use > 1 + _ROUNDING * self.coded).sum())
        self.use_total, self.use_max = self.use_total + use.sum(), max(self.use_max, use.max())
        errors = errors[:, self.outputs]
        for bins, sizes in ((self.early, -errors[errors < 0]), (self.late, errors[errors > 0])):
            bins += np.histogram(np.clip(sizes, _EDGES[0], _EDGES[-1]), _EDGES)[0]
        return np.abs(errors).max(axis=1)

    def count_clipped(self, network: ReluNetwork, times: Floats) -> None:
        """An activation past its range would have to fire before its window opens."""
        inputs = times[:, : network.n_inputs]
        self.clipped[0] += np.count_nonzero(np.abs(inputs - 0.5) > 0.5 + _ROUNDING)
        for level, (layer, neurons) in enumerate(network.spiking_layers, start=1):
            if layer.bias is not None:  # a pool only passes on what was clipped before
                self.clipped[level] += np.count_nonzero(times[:, neurons] < -_ROUNDING)

    def window_use(self, chips: int) -> WindowUse:
        return WindowUse(
            mean=self.use_total / self.samples,
            max=self.use_max,
            samples_past=self.samples_past // chips,
            spikes_outside=self.outside.mean() / self.samples,
        )

    def histogram(self) -> Histogram:
        exact = self.samples * len(self.outputs) - int(self.early.sum() + self.late.sum())
        return Histogram(_EDGES, self.early, self.late, exact)
