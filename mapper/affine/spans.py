"""How long each sample takes, from its earliest input to its last output spike."""

import numpy as np

from mapper.calibration import Samples
from mapper.survey import MOST_OUTSIDE
from snn_base.compiled import in_threads
from snn_base.projections import Dense
from snn_base.values import Floats, Mask
from snn_models import Affine, Network
from snn_models.affine.spike_times import level_times

# Of many samples, a few show which span is among the longest.
_MANY_SAMPLES, _FEW_SAMPLES, _LONG_SHARE = 10_000, 1000, 0.08
_SAMPLES_PER_TASK, _MOST_NEURONS = 256, 10_000
_EPSILON, _TINY = float(np.finfo(np.float32).eps), 1e-15


def spans(network: Network, rows: Floats) -> Floats:
    times = network.relative_times(rows)[1][:, network.outputs]
    if network.may_stay_silent and network.horizon is None:
        return times.max(axis=1, where=np.isfinite(times), initial=0)
    return times.max(axis=1)


class Spans:
    """Only the longest decide the window, so a sample that is surely short is not solved."""

    def __init__(self, network: Network, samples: Samples) -> None:
        self.network, self.samples, self.exact_from = network, samples, 0.0
        self.found: list[Floats] = []
        if len(samples) >= _MANY_SAMPLES and _Screen.serves(network):
            few = samples.rows(np.linspace(0, len(samples) - 1, _FEW_SAMPLES).astype(np.int64))
            self.exact_from = float(np.quantile(spans(network, few), 1 - _LONG_SHARE))
        self.screen = _Screen(network, self.exact_from) if self.exact_from else None

    def add(self, rows: Floats) -> None:
        """The next of the samples."""
        screen = self.screen

        def work(part: slice) -> Floats:
            assert screen
            found, long = np.zeros(len(rows[part])), ~screen.surely_short(rows[part])
            found[long] = spans(self.network, rows[part][long]) if long.any() else 0
            return found

        if screen:
            self.found += in_threads(work, len(rows), _SAMPLES_PER_TASK)
        else:
            self.found.append(spans(self.network, rows))

    def beyond(self, window: float) -> Mask:
        return self._exact_from(window) > window

    def longest(self) -> Floats:
        """As many as may be left outside a window and one more, the longest first."""
        count = int(MOST_OUTSIDE * len(self.samples)) + 1
        least = np.sort(np.concatenate(self.found))[-count]
        return np.sort(self._exact_from(least))[::-1][:count]

    def _exact_from(self, span: float) -> Floats:
        if span < self.exact_from:
            chunks = self.samples.chunks(self.samples.chunk_size(self.network))
            self.found, self.exact_from = [spans(self.network, rows) for _, rows in chunks], 0.0
        return np.concatenate(self.found)


class _Screen:
    """Works in single precision, and allows for the most that this can be off.

    With positive weights, no spike comes sooner if the inputs are taken to be later.
    """

    @staticmethod
    def serves(network: Network) -> bool:
        dense = isinstance(network.encoder, Affine) and isinstance(
            network.levels[-1].fastest, Dense
        )
        plain = not network.signed and network.last_spike is None
        return dense and plain and max(network.n_total, network.n_features) <= _MOST_NEURONS

    @np.errstate(over="ignore")
    def __init__(self, network: Network, span: float) -> None:
        self.network, self.span, last = network, span, network.levels[-1].fastest
        assert isinstance(last, Dense)
        weight = network.encoder.matrix
        self.weight, self.matrix = weight.astype(np.float32), last.matrix.astype(np.float32)
        self.sources = last.sources
        largest = np.linalg.norm(weight, axis=1).max() + _TINY
        self.error_per_norm = (network.n_features + 2) * _EPSILON * largest

    @np.errstate(over="ignore", invalid="ignore")
    def surely_short(self, rows: Floats) -> Mask:
        """[sample] whether all output neurons have fired within the span."""
        network, last = self.network, self.network.level_slices[-1]
        times = np.zeros((len(rows), last.start))
        inputs = times[:, : network.n_inputs]
        np.add(rows.astype(np.float32) @ self.weight.T, network.encoder.bias, out=inputs)
        sound = np.isfinite(inputs.sum(axis=1))
        inputs[~sound], inputs[:, network.unused_inputs] = 0.0, np.inf
        first = inputs.min(axis=1)
        error = self.error_per_norm * (np.sqrt(np.einsum("ij,ij->i", rows, rows)) + _TINY)
        inputs -= first[:, None]
        for level, neurons in zip(network.levels[:-1], network.level_slices[1:], strict=False):
            times[:, neurons] = level_times(level, times)[0]
        # Both the spike and the earliest input may be off by the error.
        end = (self.span - 2 * error - _EPSILON * (self.span + np.abs(first)))[:, None]
        ages = np.subtract(end, times.take(self.sources, axis=1)).astype(np.float32).clip(min=0)
        least = (ages @ self.matrix).min(axis=1)
        fired = (least > 1 + (len(self.sources) + 2) * _EPSILON) & (least < np.inf)
        others = network.outputs[network.outputs < last.start]
        return sound & fired & (times[:, others] < end).all(axis=1)
