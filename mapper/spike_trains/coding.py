"""A neuron's spikes, step by step, stand for those of a spike-train network."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hardware_profiles import Profile
from mapper.deployment.coding import Analytic, Coding, Differences, Words
from mapper.deployment.host import Host
from mapper.errors import MappingError
from mapper.options import Options
from mapper.spike_trains.division import (
    chip_offset,
    first_sent,
)
from mapper.spike_trains.sending import arrivals, check_counts, train_arrays
from simulator import Program, SimulationError, Trains
from simulator.program import Clock
from snn_base.sequences import Sequences
from snn_base.values import Floats, Ints
from snn_models.spike_trains.network import SpikeTrainNetwork, is_long


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainsCoding(Coding):
    """The window is the longest sample's steps, and the `activity` is each level's spikes.

    The host runs the levels of `network` before `first_level`, since no spike carries a real value,
    and those from `stop_level` on, since no spike carries a potential. A reference is one more
    input, which fires in step 0, so that biases start on the chip as they do in the model. In
    `network`, spiking neurons stand in for the max-pools that lie on the chip.
    """

    name = "trains"
    words = Words(
        kind="spike-train network",
        window="{window} steps per sample; deviation is how far a neuron's spikes move on average",
        level_columns=("analytic_spikes", "spikes"),
        left_out="were left out of calibration.",
        silent_chip="One constant answer comes that near to the network's own",
        firing_once=None,
        few_samples="{fits}",
        spikes="{silent} output neurons fire in the model but not on the chip",
        deviation=(
            "A neuron's deviation is how far its spikes must move on average to become the "
            "model's, as a share of the sample's steps, after the chip's known latency is taken "
            "out. A spike that one side lacks counts as lying at the sample's end."
        ),
    )

    network: SpikeTrainNetwork
    first_level: int
    stop_level: int
    in_order: bool = False  # whether the chip takes the events of a step one at a time
    one_length: bool = True  # whether all calibration samples lasted as long as the window
    # Levels that hold a max-pool's values in the model, and spiking neurons in `network`.
    window_levels: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(window_levels=tuple(map(int, self.window_levels)))
        if not 0 <= self.first_level < self.stop_level <= len(self.network.levels):
            raise MappingError("The levels on the chip are not among the network's.")
        if (self.lags % 1).any() or self.lags.min() < 0 or self.window % 1:
            raise MappingError("Lags and the steps of a sample must be whole numbers from 0.")

    @staticmethod
    def host_for(
        network: SpikeTrainNetwork, on_chip: range, lags: Floats, steps: int, references: int = 0
    ) -> Host:
        """`lags` are the steps by which each of the chip's neurons is late."""
        end = network.level_slices[on_chip.stop].stop
        heard = sum((level.fan_out(network.n_total) for level in network.levels[on_chip.stop :]), 0)
        read = np.union1d(network.outputs, np.flatnonzero(heard))
        read = read[(read >= network.level_slices[on_chip.start].stop) & (read < end)]
        coding = TrainsCoding(
            network=network,
            first_level=on_chip.start,
            stop_level=on_chip.stop,
            window=steps,
            clock=Clock(float(steps), 1.0, steps + float(lags.max())),
            lags=lags,
            outputs=read - chip_offset(network, on_chip) + references,
            references=references,
        )
        decoder = network.decoder
        return Host(coding=coding, decoder=decoder, original_decoder=decoder, head=network.head)

    def levels_on_chip(self, levels: int) -> range:
        return range(self.first_level, self.stop_level)

    def compared_outputs(self, network: Any) -> Ints:
        """Those of the chip, since the model's own may be potentials on the host."""
        return self.outputs + self._offset - self.references

    def fitted(self, fit_samples: int | None) -> bool:
        """Nothing is fitted to a network in the chip's own weights, or through an importer."""
        return bool(fit_samples)

    def needs_samples(self, options: Options, profile: Profile) -> bool:
        return not options.plain and bool(profile.weights.bits)

    def noisy(self, network: SpikeTrainNetwork, share: float, seed: int) -> SpikeTrainNetwork:
        return network.with_weight_noise(share, seed)

    def approximation(self, network: SpikeTrainNetwork) -> SpikeTrainNetwork | None:
        pools = any(node.max_pool for node in network.nodes[self.first_level : self.stop_level])
        return replace(network, nodes=self.network.nodes) if pools else None

    @property
    def _offset(self) -> int:
        return chip_offset(self.network, range(self.first_level, self.stop_level))

    @property
    def n_features(self) -> int:
        return self.network.n_features

    @property
    def n_inputs(self) -> int:
        return self.network.level_slices[self.first_level].stop - self._offset + self.references

    @property
    def n_read(self) -> int:
        return len(self.network.outputs)

    @property
    def answers(self) -> int:
        return int(self.window) if self.network.readout == "steps" else 1

    @property
    def carry_over(self) -> bool:
        return self.network.carry_over

    @property
    def sample_seconds(self) -> float:
        return self.window * self.network.bin_s

    @property
    def convention(self) -> str:
        network = self.network
        kept = "carried over" if self.carry_over else "cleared"
        rules = network.convention or f"each level's own rule, steps of {network.dt_s:g} s"
        shown = f", the same for {network.constant_steps} steps" if network.constant_steps else ""
        return (
            f"{rules}; input as {self.input}{shown}; readout {network.readout}; "
            f"state {kept} between samples"
        )

    @property
    def input(self) -> str:
        return "currents" if self.first_level else "spikes"

    def as_fed(self, network: Any) -> Any:
        return replace(network, input=self.input)

    @property
    def shared_steps(self) -> int | None:
        return int(self.window) if self.one_length else None

    @property
    def macs(self) -> int:
        """In every step, the host takes each synapse of its levels, and decays two states.

        What follows from a constant input alone, it computes once.
        """
        network, constant, total = self.network, self.network.constant_neurons, 0
        for index in (*range(self.first_level), *range(self.stop_level, len(network.levels))):
            level = network.levels[index]
            once = int(level.fan_out(network.n_total)[:constant].sum())
            states = 2 * level.size * (network.level_slices[index + 1].stop > constant)
            total += once + int(self.window) * (int(level.fan_in.sum()) - once + states)
        return total

    @property
    def silence(self) -> float:
        return 0.0

    def check(self, program: Program) -> None:
        end = self.network.level_slices[self.stop_level].stop
        if not program.populations or program.n_total != end - self._offset + self.references:
            raise MappingError("The program does not hold the network's levels.")

    def input_image(self, network: Any) -> Ints | None:
        if not self.first_level:
            return super().input_image(network)
        node = self.network.nodes[self.first_level - 1]  # the host's last level feeds the chip
        return node.order.reshape(node.shape) if len(node.shape) == 3 else None

    def in_pieces(self, rows: Any) -> bool:
        return is_long(self.network, rows)

    def changes_for(self, rows: Any) -> dict[str, Any]:
        """The same neurons serve samples of any length."""
        steps = int(rows.lengths.max())
        if steps == self.window:
            return {}
        return {"window": steps, "steps": max(steps, 2), "latency": steps + self.lags.max()}

    def encode(self, rows: Sequences) -> tuple[Floats, Trains]:
        if self.carry_over and (rows.lengths != self.window).any():
            raise SimulationError(
                f"With the state carried over, samples last {self.window:g} steps."
            )
        if self.first_level:
            hosted = self._only_spikes(self.network.run(rows, stop=self.first_level))
            rows = Sequences.side_by_side(hosted[first_sent(self.network) :])
        if self.in_order and rows.arrivals is not None:
            check_counts(rows)
            return np.zeros(len(rows)), arrivals(rows)
        arrays = partial(tuple, train_arrays(rows, self.references))
        return np.zeros(len(rows)), Trains.deferred(self.n_inputs, len(rows), arrays)

    def aligned(self, spikes: Any) -> list[Sequences]:
        """The spikes of each of the chip's own levels, with its lag taken out."""
        return self._levels(spikes)[self.first_level + 1 :]

    def _levels(self, spikes: Any) -> list[Sequences]:
        """The model's inputs and its levels up to the chip's last, as the chip had them."""
        trains, lengths = spikes.trains, spikes.lengths.astype(np.int64)
        steps = trains.steps - self.lags[trains.neurons].astype(np.int64)
        passed = self.references * (trains.neurons >= self.n_inputs - self.references)
        steps[(passed > 0) & (trains.neurons < self.n_inputs)] = -1  # the model has no reference
        slices = self.network.level_slices[: self.stop_level + 1]
        shape, neurons = (
            (len(trains), int(lengths.max(initial=1)), slices[-1].stop),
            trains.neurons + self._offset - passed,
        )
        whole = Sequences.from_events(shape, trains.samples, steps, neurons, trains.counts)
        whole = whole.lasting(lengths)
        return [whole.channels(level) for level in slices]

    def _activity(self, spikes: Any) -> list[Sequences]:
        inputs, *levels = self._levels(spikes)
        return self.network.run(inputs, given=levels)

    def read(self, spikes: Any) -> Floats:
        network, outputs = self.network, self.network.outputs - self._offset + self.references
        late = any(node.recorded_late for node in network.nodes)
        summed = network.readout in ("count", "mean") and not late
        if summed and np.isin(outputs, self.outputs).all():
            # The engine's counts serve if they hold no spike from before or after the sample.
            lags, end = self.lags[outputs], spikes.deployment.program.latency
            if (lags + self.window >= end).all() and (spikes.chip_times[:, outputs] >= lags).all():
                steps = spikes.lengths[:, None] if network.readout == "mean" else 1
                return spikes.counts[:, outputs] / steps
        return network.read_out(self._activity(spikes))

    def analytic(self, network: SpikeTrainNetwork, rows: Sequences) -> Analytic:
        read = network.read_out(activity := network.run(rows))
        return Analytic(network.decode(read), np.zeros(len(rows)), read, activity)

    def compare(self, analytic: Analytic, spikes: Any, neurons: Ints) -> Differences:
        """A neuron that is silent in both has nothing to compare."""
        both = analytic.activity, self._activity(spikes)
        wanted, found = map(self._spikes_of, both)
        unpooled = self._output_steps(both[0]), self._output_steps(both[1])
        counts = wanted.totals(), found.totals()
        errors = self.deviation(wanted, found)
        samples, steps, channels, _ = wanted.events()
        last = np.zeros(errors.shape)
        last[samples, channels] = (steps + 1) / wanted.lengths[
            samples
        ]  # later events overwrite earlier ones
        silent, outside = (counts[1] == 0) & (counts[0] > 0), np.zeros(errors.shape, bool)
        return Differences(last, errors, silent, outside, wanted, found, counts[0], unpooled)

    def _output_steps(self, activity: list[Sequences]) -> Sequences:
        """[sample, step, output neuron] what the readout pools."""
        network = self.network
        starts = [level.start for level in network.level_slices[1:]]
        first = int(np.searchsorted(starts, network.outputs.min(), "right")) - 1
        read = [network.as_recorded(activity[level], level) for level in range(first, len(starts))]
        return Sequences.side_by_side(read).channels(network.outputs - starts[first])

    def output_spikes(self, run: Any) -> Sequences:
        activity = run.activity if isinstance(run, Analytic) else self._activity(run)
        outputs = self.compared_outputs(self.network) - self.network.n_inputs
        return self._spikes_of(activity).channels(outputs)

    def deviation(self, wanted: Sequences, found: Sequences) -> Floats:
        spikes = np.maximum(wanted.totals(), found.totals())
        with np.errstate(invalid="ignore"):
            return displacement(wanted, found) / spikes / wanted.lengths[:, None]

    def _spikes_of(self, activity: list[Sequences]) -> Sequences:
        """Of all levels. Those after the chip's have potentials, and no spike."""
        whole = Sequences.side_by_side(self._only_spikes(activity[: self.stop_level]))
        whole.matrix.resize(whole.matrix.shape[0], self.network.n_neurons)
        return whole

    def _only_spikes(self, activity: list[Sequences]) -> list[Sequences]:
        """The first levels, with those that have real values in the model left empty."""
        return [
            level if self._compared(index) else _silent(level)
            for index, level in enumerate(activity)
        ]

    def _compared(self, level: int) -> bool:
        return self.network.nodes[level].spiking and level not in self.window_levels

    def saved(self, analytic: Analytic, shift: Floats, spikes: Any) -> dict[str, Any]:
        network, arrays = self.network, {}
        for side, activity in ("analytic", analytic.activity), ("deployed", self._activity(spikes)):
            for level, values in enumerate(activity):
                fired = side == "deployed" and level in self.window_levels
                if level < self.stop_level and not (fired or self._compared(level)):
                    continue  # the sums that feed a neuron are not kept for any other level
                values = network.as_recorded(values, level)
                ordered = values.channels(network.neuron_order(level)).matrix
                if level < self.stop_level:
                    ordered = ordered.astype(np.min_scalar_type(int(ordered.data.max(initial=1))))
                shape = (*values.shape[:2], *network.level_shapes[level])
                arrays[f"{side}/{network.level_names[level]}"] = ordered.toarray().reshape(shape)
        return arrays

    def expectations(self, network: Any) -> dict[str, Any]:
        return {"single": np.zeros(0, np.int64), "rates": True}


def _silent(level: Sequences) -> Sequences:
    none = np.zeros(0, np.int64)
    return Sequences.from_events(level.shape, none, none, none).as_long_as(level)


def displacement(wanted: Sequences, found: Sequences) -> Floats:
    """[sample, neuron] the steps that spikes must move in all, to turn one train into the other.

    A spike that one of them lacks counts as lying at the sample's end. The sign says whether the
    `found` ones are late on balance.
    """
    count, steps, width = wanted.shape
    samples, step, neurons, surplus = Sequences(wanted.matrix - found.matrix, steps).events()
    order = np.argsort(trains := samples * width + neurons, kind="stable")
    trains, step, surplus = trains[order], step[order], surplus[order]
    opens = np.diff(trains, prepend=-1) != 0
    ahead = np.cumsum(surplus)
    ahead -= (ahead - surplus)[opens][np.cumsum(opens) - 1]
    ends = wanted.lengths[samples[order]]
    areas = ahead * (np.where(np.roll(opens, -1), ends, np.roll(step, -1)) - step)
    size, balance = (np.bincount(trains, each, count * width) for each in (np.abs(areas), areas))
    return np.copysign(size, balance).reshape(count, width)
