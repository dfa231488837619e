"""Give each level its weights, its threshold, its window and its reference spikes."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles import Neuron
from hardware_profiles.neurons.base import PULSES_TO_THRESHOLD
from mapper.deployment.host import Host
from mapper.errors import DoesNotFitError
from mapper.pipeline import ChipLevel, needs_inhibition
from mapper.relu.clearing import Turn, clearing_for, loads
from mapper.relu.coding import ReluCoding
from mapper.relu.coding_check import CodingCheck
from mapper.relu.ranges import Activations, Ranges
from mapper.relu.references import Changes, Schedule, as_synapses
from simulator.program import Clock
from snn_base.compiled import in_columns
from snn_base.convolution import Bundle
from snn_base.projections import Part, Sparse
from snn_base.values import Floats
from snn_models.relu.network import MaxPool, ReluLayer

_BIAS_ROUNDS = 3
_LEAST_SLOPE = 2
# The lift and the kick each add up to a pulse's share of the threshold to both signs of current.
_REFERENCE_SHARE = 2 / PULSES_TO_THRESHOLD
_ROOM_SHARES = np.arange(19, 0, -1) / 20  # how much of a sign's room they may try to take


class Lowering:
    """Sums are in units of weight × chip time. A neuron's `lead` is how early it fires.

    `delays` are given only if outputs can tie. They make each neuron fire that much later.
    """

    def __init__(
        self,
        seen: Activations,
        ranges: Ranges,
        neuron: Neuron,
        steps: int,
        fit: bool,
        delays: Floats | None,
        stream: bool = False,
    ) -> None:
        self.network = network = seen.network
        self.neuron, self.seen, self.ranges = neuron, seen, ranges
        self.check, self.delays = CodingCheck(ranges, seen), delays
        self.window, self.headroom = neuron.window(steps), neuron.headroom()
        self.largest = 2.0 ** (neuron.profile.weights.bits or math.inf) - 1
        self.ends = np.full(network.n_total, self.window)  # when each neuron fires for its lowest
        self.transits = np.full(network.n_total, neuron.transit)
        self.transits[: network.n_inputs] = neuron.input_transit
        self.levels: list[ChipLevel] = []
        self.changes: list[Changes] = []
        self.units: list[float] = []  # of each level's changes
        self.clearing = clearing_for(neuron, self.window, stream)
        self.leads: Any = None  # on the calibration samples, in closed form
        if fit and self.largest < math.inf:
            inputs = network.level_slices[0]
            self.leads = np.zeros_like(seen.values)
            self.leads[:, inputs] = neuron.rounded(self._wanted(inputs).clip(0, self.window))

    def run(self, advance: Callable[[int], None]) -> None:
        for layer, neurons in self.network.spiking_layers:
            if isinstance(layer, MaxPool):
                self._add_pool(layer, neurons)
            else:
                self._add_relu(layer, neurons)
            advance(1)

    @property
    def duration(self) -> float:
        return float(self.ends.max() + self.neuron.pulse(self.window))

    def _wanted(self, neurons: slice) -> Floats:
        lows, ranges = (array[neurons].astype(np.float32) for array in self.ranges)
        return (self.seen.values[:, neurons] - lows) * (self.window / ranges)

    def _add_pool(self, layer: MaxPool, neurons: slice) -> None:
        """It fires on its first input. Once all have come, they cancel its self-synapse."""
        neuron, pool, pulse = self.neuron, layer.synapses.sparse, self.neuron.pulse(self.window)
        arrivals = (self.ends + self.transits)[layer.pools]
        if np.ptp(arrivals, axis=0).any():
            raise DoesNotFitError(
                f"{layer.name} takes the largest of values from different layers, which fire at "
                "different times. Pool each layer on its own."
            )
        self.check.pool(layer, neurons)
        self.ends[neurons] = arrivals[0] + pulse
        weight, thresholds = neuron.instant_weight(pulse, int(pool.fan_in.max()))
        synapses = replace(pool, weights=np.full(len(pool.weights), weight))
        inhibition = pool.fan_in * weight * (1 + neuron.leaks)
        self.levels.append(ChipLevel(synapses, np.full(pool.size, thresholds), 0.0, inhibition))
        self.changes.append({self.ends[neurons.start]: np.zeros(pool.size)})
        self.units.append(neuron.threshold_units(1)[0])
        load = inhibition.max() / self.units[-1]
        turn = self._turn(layer, neurons, arrivals.min(), (load, load))
        self.clearing.prepared(turn, thresholds)
        if self.leads is not None:
            self.leads[:, neurons] = layer(self.leads)

    def _add_relu(self, layer: ReluLayer, neurons: slice) -> None:
        (lows, ranges), arrivals = self.ranges, self.ends + self.transits
        heard = np.unique(arrivals[layer.synapses.fan_out(len(arrivals)) > 0])
        schedule = Schedule(self.neuron, self.window, max(heard, default=self.window))
        self.ends[neurons], kept = schedule.end, schedule.kept(np.minimum(arrivals, schedule.start))
        # Weights and bias as shares of the ranges.
        shares = [part.scaled(ranges / kept, 1 / ranges[neurons]) for part in layer.synapses.parts]
        bias = layer.synapses(np.append(lows, 0)[None])[0] + layer.bias
        bias = (bias - lows[neurons]) / ranges[neurons]
        # A pool can give a neuron a range that reaches past its cap.
        tops = np.minimum((layer.cap - lows[neurons]) / ranges[neurons], 1)
        self.check.sums(layer, neurons, Bundle(tuple(shares)), bias, kept)
        self.check.limits(layer, neurons, tops)
        spans = np.maximum(self.neuron.rounded(tops * self.window), 2 * schedule.pulse)
        spans = np.minimum(spans, self.window)
        slopes, threshold = self._slopes(layer, neurons, Bundle(tuple(shares)), bias)
        rounding = None if self.largest == math.inf else self._whole
        synapses = Bundle(
            tuple(part.scaled(np.ones(len(kept)), slopes, rounding) for part in shares)
        )
        bias = bias * slopes * self.window
        if self.leads is not None:
            bias = self._corrected(layer, neurons, synapses, slopes, bias, kept, spans)
        if self.delays is not None:
            bias = bias - slopes * self.delays[neurons]
        up, down = (float(load.max()) for load in loads(synapses))
        turn = self._turn(layer, neurons, min(heard, default=self.window), (up, down))
        threshold, kick, inhibition = self.clearing.prepared(turn, threshold)
        changes = schedule.changes(threshold, slopes, bias, spans, kick)
        for end in heard:  # takes back the current of the inputs whose window ends here
            total = synapses(np.append(1.0 * (arrivals == end), 0)[None])[0]
            changes[end] = changes.get(end, 0) - total
        self._store(synapses, changes, threshold, inhibition)

    def _turn(
        self, layer: ReluLayer | MaxPool, neurons: slice, heard: float, load: tuple[float, float]
    ) -> Turn:
        """`heard` ends its first source's window. A clipped value fires a step before a window."""
        is_pool, end = isinstance(layer, MaxPool), int(self.ends[neurons].max())
        start = max(int(heard - self.window) - self.clearing.guard(is_pool), 0)
        return Turn(layer.name, start, end, is_pool, load)

    def _whole(self, weights: Floats) -> Floats:
        return np.rint(weights).clip(-self.largest, self.largest)

    def _slopes(
        self, layer: ReluLayer, neurons: slice, shares: Bundle, bias: Floats
    ) -> tuple[Floats, float]:
        """Each neuron's slope, which is also its scale, and a threshold far above its sums."""
        deepest = self.seen.depths(neurons, self.ranges.lows[neurons]) / self.ranges.sizes[neurons]
        depth = np.maximum.reduce([deepest, -bias, 2 * bias, np.ones(len(bias))])
        largest = shares.largest()
        slopes = np.ones(len(bias))
        if self.largest < math.inf:
            slopes = self.largest / np.maximum(largest, 1 / self.largest)
        threshold = self.headroom.threshold
        # The kick must make up the deepest sum, and the two steps of slope that it replaces.
        reach = self.window * depth + 2 * self.neuron.step
        if self.headroom.one_sign < math.inf:
            threshold, slopes = self._within_each_sign(shares, slopes, reach)
        slopes = np.minimum(slopes, threshold / PULSES_TO_THRESHOLD / reach)
        slopes = self.clearing.slopes(shares, slopes, reach)
        slopes = self.neuron.rounded(self.seen.per_channel(np.minimum, slopes, neurons), np.floor)
        if threshold < math.inf:
            if np.median(slopes) < _LEAST_SLOPE:
                raise DoesNotFitError(
                    f"{layer.name} needs a potential of {np.median(depth):.2g} times its range in "
                    f"{self.window:g} steps, which {self.neuron.profile.name} cannot hold finely "
                    "enough. Use fewer --steps or more --weight-bits, or choose another chip."
                )
            return np.maximum(slopes, 1), threshold
        if not (self.neuron.leaks or self.neuron.profile.noise.random):  # then height is free
            depth = depth + shares.total_sizes()
        return slopes, PULSES_TO_THRESHOLD * self.window * float(np.max(slopes * depth))

    def _within_each_sign(
        self, shares: Bundle, slopes: Floats, reach: Floats
    ) -> tuple[float, Floats]:
        """The threshold that allows the finest weights, and the slopes that then fit.

        Currents of opposite sign never cancel, so each must hold all that it gets in a run. Every
        source fires once, so this holds for any sample, and no step's sum can be larger.
        """
        arrivals, sizes = self.ends + self.transits, shares.total_sizes()
        for end in np.unique(arrivals[shares.fan_out(len(arrivals)) > 0]):
            sizes = sizes + np.abs(shares(np.append(1.0 * (arrivals == end), 0)[None])[0])
        load = np.maximum(sizes / 2, 1e-9)  # once taken back, the inputs are equal in both signs

        def fitting(threshold: float) -> Floats:
            # Rounding adds up to a half to each weight.
            room = self.headroom.one_sign - _REFERENCE_SHARE * threshold - shares.fan_in / 2
            return np.minimum.reduce([slopes, room / load, threshold / PULSES_TO_THRESHOLD / reach])

        tried = _ROOM_SHARES * self.headroom.one_sign / _REFERENCE_SHARE
        tried = np.minimum(tried, self.headroom.threshold)
        best = float(min(tried, key=lambda each: np.sum(fitting(each).clip(1e-3) ** -2)))
        return best, fitting(best)

    def _corrected(
        self,
        layer: ReluLayer,
        neurons: slice,
        synapses: Bundle,
        slopes: Floats,
        bias: Floats,
        kept: Floats,
        spans: Floats,
    ) -> Floats:
        """The bias at which each channel's mean error is 0, given the chip's own earlier levels."""
        most = np.full(len(bias), np.inf)
        if self.delays is not None:
            # A neuron that is at its floor without input must stay so, or it would break a tie.
            room = (layer.floor - layer.bias) / self.ranges.sizes[neurons] * slopes * self.window
            most = np.where(room < 0, most, bias + room)
        leads = (
            self.leads * np.append(kept, 0).astype(np.float32) if self.neuron.leaks else self.leads
        )
        sums, wanted = synapses(leads), self._wanted(neurons).sum(axis=0, dtype=np.float64)
        channels = np.unique(self.seen.channels[neurons], return_inverse=True)[1]
        divisors, tops, latest = np.array([slopes, spans, spans + self.neuron.step], np.float32)

        def store_leads(part: slice) -> Floats:
            """Returns their sums, and how many of them the bias moves."""
            exact = (sums[:, part] + bias[part].astype(np.float32)) / divisors[part]
            found = self.neuron.rounded(exact).clip(0, latest[part])
            self.leads[:, neurons][:, part] = found
            inside = (exact > 0) & (exact < tops[part])
            return np.array([found.sum(axis=0, dtype=np.float64), inside.sum(axis=0)])

        for _ in range(_BIAS_ROUNDS):
            totals, moved = np.hstack(in_columns(store_leads, sums))
            errors, moving = np.bincount(channels, wanted - totals), np.bincount(channels, moved)
            # A channel that is rarely on says little about its bias.
            limit = self.neuron.step + self.window / 32
            bias = bias + slopes * (errors / (moving + 10)).clip(-limit, limit)[channels]
            bias = np.minimum(bias, most)
        in_columns(store_leads, sums)
        return bias

    def _store(
        self, synapses: Bundle, changes: Changes, threshold: float, inhibition: float
    ) -> None:
        unit, register = self.neuron.threshold_units(threshold)
        ones, units = np.ones(self.network.n_total), np.full(synapses.size, unit)
        scaled = Bundle(tuple(part.scaled(ones, units) for part in synapses.parts))
        self.levels.append(
            ChipLevel(scaled, np.full(synapses.size, register), 0.0, inhibition * unit)
        )
        self.changes.append(changes)
        self.units.append(unit)

    def _references(self, changes: Changes, unit: float) -> list[tuple[float, Floats]]:
        """When each is sent, and its weights."""
        # The last level's kick need not be switched off, if the run ends before that.
        last = math.inf if self.clearing.streams else self.duration
        return [
            (sent, weights * unit)
            for start, change in sorted(changes.items())
            if (sent := start - self.neuron.input_transit) < last and change.any()
            for weights in as_synapses(change, self.neuron)
        ]

    def finish(self) -> tuple[list[ChipLevel], Host, dict[str, Any]]:
        """Number the reference neurons after the features, and wire them to their levels.

        Also returns the fields of a program that streams.
        """
        network, features = self.network, self.network.n_inputs
        stream = self.clearing.close(self.changes)
        sent = list(map(self._references, self.changes, self.units))
        times = [time for level in sent for time, _ in level]
        if self.duration > self.neuron.longest_run:
            raise DoesNotFitError(
                f"Its levels take {self.duration:g} s in all, but {self.neuron.profile.name} keeps "
                f"a neuron from firing again for {self.neuron.longest_run:g} s. Choose another "
                "chip."
            )
        pools = any(isinstance(layer, MaxPool) for layer in network.layers)
        inhibited = bool(stream) or (pools and needs_inhibition(self.neuron, self.duration))
        levels, first = [], features
        for level, references in zip(self.levels, sent, strict=True):
            parts = [_renumbered(part, features, len(times)) for part in level.synapses.parts]
            if references:
                matrix = np.transpose([weights for _, weights in references])
                parts.append(Sparse.from_matrix(matrix, first_source=first))
            first += len(references)
            synapses = Bundle(tuple(parts)) if references else parts[0]
            levels.append(
                replace(level, synapses=synapses, inhibition=level.inhibition * inhibited)
            )
        coding = ReluCoding(
            encoder=self.ranges.encoder(network),
            references=len(times),
            window=1.0,
            clock=Clock(self.window, self.neuron.tick, self.duration),
            lags=np.insert(self.ends - self.window, features, times),
            outputs=network.outputs + len(times),
            lows=self.ranges.lows,
            ranges=self.ranges.sizes,
        )
        decoder = self.ranges.decoder(network)
        host = Host(coding=coding, decoder=decoder, original_decoder=decoder, head=network.head)
        return levels, host, stream


def _renumbered(part: Any, first: int, count: int) -> Part:
    """With room for `count` more neurons from number `first` on."""
    return replace(part, sources=part.sources + count * (part.sources >= first))
