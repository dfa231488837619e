"""A neuron's one spike, within its level's window, stands for an activation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapper.deployment.coding import Analytic, Words
from mapper.deployment.first_spikes import FirstSpikeCoding
from mapper.errors import MappingError
from mapper.relu.ranges import Ranges
from snn_base.compiled import in_threads
from snn_base.convolution import Convolution
from snn_base.values import Floats, Ints, Mask, frozen_floats
from snn_models.relu.network import ReluNetwork


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ReluCoding(FirstSpikeCoding):
    """The reference spikes fire at fixed times, so the inputs cannot be shifted."""

    name = "relu"
    rounding = 1e-6  # a value of 0 lies at the window's very end
    words = Words(
        kind="ReLU network",
        window=(
            "it stands for a channel's range of activations; {clipped} activations per sample "
            "exceed it and are clipped"
        ),
        level_columns=("repeated", "clipped"),
        left_out=(
            "were left out of calibration: their values lie so far from the rest that the chip "
            "would resolve all others poorly. Samples like them are clipped. Rows count from 0. "
            "Check them for errors, or keep them in with --plain."
        ),
        silent_chip="One constant answer comes that near to the network's own",
        firing_once="a high threshold, and {means}",
    )

    # [neuron of the model] the fields of `Ranges`. Earlier releases stored them with the model.
    lows: Floats | None = None
    ranges: Floats | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(absolute=True)
        if self.ranges is not None:
            self._set(lows=frozen_floats(self.lows, "lows", 1))
            self._set(ranges=frozen_floats(self.ranges, "ranges", 1))
            count = len(self.lags) - self.references
            if set(map(len, self.known_ranges)) != {count} or self.known_ranges.sizes.min() <= 0:
                raise MappingError(f"Each of the {count} neurons needs a positive range.")

    @property
    def known_ranges(self) -> Ranges:
        if self.lows is None or self.ranges is None:
            raise MappingError("This deployment does not hold its ranges; map the model again.")
        return Ranges(self.lows, self.ranges)

    @property
    def input_limits(self) -> tuple[float, float]:
        return 0.0, self.window

    def scales_pixels(self, accuracy: float) -> bool:
        return accuracy > 0.8

    def analytic(self, network: ReluNetwork, rows: Floats, hidden: bool = True) -> Analytic:
        """Without `hidden` it has no activity, which takes much memory."""
        outputs, ranges = np.empty((len(rows), network.n_outputs)), self.known_ranges
        times = np.empty((len(rows), network.n_total * hidden))
        read = np.empty((len(rows), len(network.outputs)), order="F")
        at_outputs = Ranges(*(array[network.outputs] for array in ranges))

        def work(part: slice) -> None:
            values = network.values(rows[part])[:, :-1]
            last = values[:, network.outputs]
            outputs[part], read[part] = network.decode(last), at_outputs.times(last)
            if hidden:
                times[part] = ranges.times(values)

        in_threads(work, len(rows), network.samples_per_task)
        if network.quantised:
            outputs = network.quantised(rows)
        return Analytic(outputs, np.zeros(len(rows)), read, times)

    def clipped(self, network: ReluNetwork, analytic: Analytic) -> Ints:
        """An activation past its range would have to fire outside its window.

        A pool only passes on what was clipped before.
        """
        times, slices = analytic.activity, network.level_slices
        counts = np.zeros((len(times), len(slices)), np.int64)
        for neurons in (slices[0], *(neurons for _, neurons in network.relu_layers)):
            outside = np.abs(times[:, neurons] - 0.5) > 0.5 + self.rounding
            counts[:, slices.index(neurons)] = outside.sum(axis=1)
        return counts

    def can_tie(self, network: Any, analytic: Analytic) -> bool:
        return can_tie(network, self.known_ranges, analytic.read == 1)

    def expectations(self, network: ReluNetwork | None) -> dict[str, Any]:
        # The decoder reads a silent output as 0, which it is.
        hidden = np.setdiff1d(np.arange(self.n_inputs, len(self.lags)), self.outputs)
        found: dict[str, Any] = {"punctual": hidden - self.n_inputs}
        if network is None:
            return found
        (lows, sizes), features = self.known_ranges, network.n_inputs
        above, below = np.zeros((2, network.n_total), bool)
        for layer, neurons in network.relu_layers:  # a floor or a cap is the model's own
            slack = self.rounding * sizes[neurons]
            above[neurons] = lows[neurons] + sizes[neurons] < layer.cap - slack
            below[neurons] = lows[neurons] > layer.floor + slack
        held = [lows[:features], (lows + sizes)[:features], _mean_effects(network, sizes)]
        return found | {
            "held_ranges": np.array(held),
            "clippable": np.flatnonzero(above) - features,
            "clippable_below": np.flatnonzero(below) - features,
        }


def can_tie(network: ReluNetwork, ranges: Ranges, at_low: Mask) -> bool:
    """Whether two outputs are equal with all their neurons at the low, as on some sample each.

    `at_low` is [sample, output neuron].
    """
    heard = (~at_low).astype(np.float32) @ (network.readout.matrix != 0).T.astype(np.float32)
    rests = network.readout(ranges.lows[None, network.outputs])[0, (heard == 0).any(axis=0)]
    return len(np.unique(rests)) < len(rests)


def _mean_effects(network: ReluNetwork, ranges: Floats) -> Floats:
    """[feature] how far a unit of it moves the neurons that read it, as a share of their range."""
    size = network.n_total
    totals, counts = np.zeros((2, size))
    for level, neurons in zip(network.levels, network.level_slices[1:], strict=True):
        for part in (p for p in level.parts if (p.sources < network.n_inputs).any()):
            by_position = ranges[neurons].reshape(-1, getattr(part, "channels", part.size))
            part = part.sparse if np.ptp(by_position, axis=0).any() else part
            part = part.scaled(np.ones(size), 1 / ranges[neurons])
            sizes = np.abs(part.weights)
            if isinstance(part, Convolution):
                sizes = np.broadcast_to(sizes.sum(axis=2), part.sources.shape)
            totals += np.bincount(part.sources.ravel() + 1, sizes.ravel(), size + 1)[1:]
            counts += part.fan_out(size)
    return (totals / np.maximum(counts, 1))[: network.n_inputs]
