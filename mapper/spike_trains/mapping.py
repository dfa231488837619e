"""The calibration of a spike-train network, and the mappings that it chooses from."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, cast

import numpy as np

from hardware_profiles import Profile, neuron_of
from hardware_profiles.neurons.clockless import ClocklessNeuron
from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import Noise
from mapper.calibration import Calibration, Samples
from mapper.deployment.deployment import Deployment
from mapper.effects import Effects
from mapper.errors import CalibrationError, DoesNotFitError
from mapper.finetuning.tuner import Aims, Tuner
from mapper.fitting.decoder import WORTHWHILE, Mapping
from mapper.options import Options, flag
from mapper.pipeline import MIN_FIT_SAMPLES, ChipLevel, Mapper, well_placed
from mapper.placement.limits import check_graph, check_size
from mapper.placement.time_constants import check_decays
from mapper.spike_trains.activity import Activity
from mapper.spike_trains.clockless import CALIBRATED, Chain, Search, common_gain
from mapper.spike_trains.clockless_effects import ClocklessEffects
from mapper.spike_trains.coding import TrainsCoding
from mapper.spike_trains.differences import differences
from mapper.spike_trains.division import chip_offset, on_chip_levels
from mapper.spike_trains.effects import TrainsEffects
from mapper.spike_trains.exact import exact
from mapper.spike_trains.finetuning.tuner import TrainsTuner
from mapper.spike_trains.fit import Fit
from mapper.spike_trains.inputs import InputValues
from mapper.spike_trains.layers import check_layers
from mapper.spike_trains.levels import RealLevel, converted, imported
from mapper.spike_trains.pools import (
    pool_warnings,
    refuse_without_a_clock,
    stand_in,
    window_levels,
    with_pools_joined,
)
from mapper.spike_trains.rounding import Rounding
from mapper.spike_trains.wiring import ChipWiring
from snn_base.projections import latest_source
from snn_base.rows import chunk_size
from snn_base.sequences import Sequences
from snn_base.values import Floats, Mask
from snn_models.ends import decoder_of
from snn_models.origin import Task
from snn_models.spike_trains.network import SpikeTrainNetwork

_MOST_SAMPLES, _MOST_UPDATES = 3000, 100_000_000  # of all neurons, in all steps of those samples
# A search without a clock holds only events, but runs them dozens of times.
_SEARCH_SAMPLES, _SEARCH_UPDATES = 1000, 800_000_000
# Each fit starts from the one before, and looks more closely at the steps near the threshold.
_SOFTNESSES = (0.6, 0.2, 0.07)
_EVENED_QUANTILE = 0.9
_SCALING_SAMPLES = 256  # whose answers set the scale of the loss in fine-tuning
_PIECE_STEPS, _MOST_PIECES, _LONGEST_FIT = 500, 100, 100_000
_NO_RELAYS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class TrainsMapper(Mapper):
    network: SpikeTrainNetwork

    def calibrated(self, window: float, samples: Any, plain_weights: bool = False) -> Mapping:
        by_step = self.network.readout == "steps"
        if samples.steps <= (_PIECE_STEPS * MIN_FIT_SAMPLES if by_step else _LONGEST_FIT):
            return super().calibrated(window, samples, plain_weights)
        stretches: Any = _pieces(samples, self.network.n_total, self.options.seed)
        found = super().calibrated(window, stretches, plain_weights)
        coding: Any = found.deployment.coding
        if isinstance(neuron := neuron_of(self.profile), SteppedNeuron) and not neuron.rule.exact:
            # A time constant that the chip lacks may only show in the whole recording.
            for level in coding.network.nodes[coding.first_level : coding.stop_level]:
                check_decays(neuron, level, samples.steps)
        return found

    def _mapped(self, window: float, samples: Any, plain_weights: bool) -> Mapping:
        real_valued = self.network.input == "currents" or not samples.are_counts
        spiking = stand_in(self.network, real_valued)
        if self.profile.clockless:
            refuse_without_a_clock(self.network, spiking, self.profile.name)
        return replace(self, network=spiking)._in_spikes(samples, real_valued, plain_weights)

    def _in_spikes(self, samples: Any, real_valued: bool, plain_weights: bool) -> Mapping:
        neuron = neuron_of(self.profile)
        if isinstance(neuron, ClocklessNeuron):
            return self._without_a_clock(neuron, samples, real_valued)
        if not isinstance(neuron, SteppedNeuron) or neuron.rule.exact:
            return Mapping(exact(self.network, self.profile, real_valued, samples.steps))
        wiring = ChipWiring(self.network, on_chip_levels(self.network, real_valued), neuron.rule)
        fit = not (self.options.plain or plain_weights) and len(samples) >= MIN_FIT_SAMPLES
        held_out = len(samples) // 2 if fit else 0
        rounding = Rounding(neuron, wiring, Activity(self.network, _evened(samples[held_out:])))
        plain = self._plain(rounding)
        if self.options.plain:
            return plain
        judged = samples[: held_out or len(samples)]
        own = self._own(rounding, fit, plain.deployment.program.uses_readouts)
        best = self._best(chain([plain], own), judged)
        used = len(rounding.seen.samples) * ("weight fit" in best.passes)
        return replace(best, fit_samples=len(judged) + used, weight_fit_samples=used)

    def _without_a_clock(
        self, neuron: ClocklessNeuron, samples: Sequences, real_valued: bool
    ) -> Mapping:
        network = self.network
        layers = Chain(network, on_chip_levels(network, real_valued), neuron)
        check_layers(network, layers.on_chip, self.profile)
        imported = self._chained(layers.levels(), layers.on_chip, samples.steps)
        plain = Mapping(imported, ("the maker's importer",))
        if self.options.plain or len(samples) < MIN_FIT_SAMPLES:
            return plain
        judged, fitted = samples[: len(samples) // 2], samples[len(samples) // 2 :]
        activity = network.run(fitted := fitted.lasting(fitted.steps))
        wanted = activity[layers.on_chip[-1]].totals()
        settings = Search(layers, imported.encode(fitted)[1], wanted).best()
        moved = self._chained(layers.levels(settings), layers.on_chip, samples.steps)
        gain = common_gain(network.read_out(activity), self._read(moved, fitted))
        decoder = decoder_of(gain * network.decoder.matrix, network.decoder.bias)
        moved = moved.changed(decoder=decoder)
        tried = [plain, Mapping(moved, (CALIBRATED,))][: 1 + bool(np.any(settings))]
        return replace(self._best(iter(tried), judged), fit_samples=len(samples))

    def _chained(self, levels: list[ChipLevel], on_chip: range, steps: int) -> Deployment:
        """No level is late, and a step lasts as long as it does in the data."""
        total = self.network.level_slices[on_chip.stop].stop - chip_offset(self.network, on_chip)
        host = TrainsCoding.host_for(self.network, on_chip, np.zeros(total), steps)
        found = self.placed(levels, host, max(steps, 2), _NO_RELAYS)
        profile = self.profile.adapted("clockless.step", self.network.bin_s)
        return found.changed(profile=profile, in_order=True)

    def _plain(self, rounding: Rounding) -> Mapping:
        neuron, wiring, steps = rounding.neuron, rounding.wiring, rounding.seen.samples.steps
        levels = [rounding.imported(imported(wiring, k, neuron, steps)) for k in wiring.on_chip]
        way = "the maker's importer" if self.profile.importer else "nearest rounding"
        return Mapping(self._placed(levels, wiring, steps), (way,))

    def _own(self, rounding: Rounding, fit: bool, readouts: bool) -> Iterator[Mapping]:
        """Unfitted and fitted; if the chip fires too often, also with pinned thresholds."""
        neuron, wiring, steps = rounding.neuron, rounding.wiring, rounding.seen.samples.steps
        hidden, nodes = len(wiring.on_chip) - readouts, self.network.nodes
        once = [index for index in wiring.on_chip[:hidden] if nodes[index].spikes_per_step == 1]
        bursts = once if neuron.nearest("spikes_per_step", 1) != 1 else []
        levels = [
            replace(converted(wiring, index, neuron, steps), bursts=index in bursts)
            for index in wiring.on_chip
        ]
        ways: dict[tuple[str, ...], list[RealLevel]] = {("neuron scales",): levels}
        if bursts and neuron.rule.potential.overflow == "saturate":
            pinned = [replace(level, bursts=False, pinned=level.bursts) for level in levels]
            ways["neuron scales", "one spike a step"] = pinned
        for passes, way in ways.items():
            yield from self._rounded(way, rounding, readouts, passes)
            for fitted in self._fits(way, rounding, hidden) if fit else ():
                yield from self._rounded(fitted, rounding, readouts, (*passes, "weight fit"))

    def _fits(
        self, levels: list[RealLevel], rounding: Rounding, hidden: int
    ) -> Iterator[list[RealLevel]]:
        """Output neurons of the chip's own, after the `hidden` levels, get no further synapse."""
        wiring, cores = rounding.wiring, self.profile.cores
        free = not (cores and cores.inputs) or wiring.first - wiring.offset < cores.inputs
        starts = free and not self.network.carry_over and any(each.bias.any() for each in levels)
        wiring = ChipWiring(self.network, wiring.on_chip, wiring.rule, int(starts))
        for softness in _SOFTNESSES:
            fit = Fit(rounding.seen, wiring, softness)
            yield (levels := [fit(level, k < hidden) for k, level in enumerate(levels)])

    def _rounded(
        self, levels: list[RealLevel], rounding: Rounding, readouts: bool, passes: tuple[str, ...]
    ) -> Iterator[Mapping]:
        """None if it has more synapses than the chip holds."""
        starts = any(latest_source(level.synapses) == self.network.n_total for level in levels)
        wiring = ChipWiring(
            self.network, rounding.wiring.on_chip, rounding.wiring.rule, int(starts)
        )
        with suppress(DoesNotFitError):
            whole = replace(rounding, wiring=wiring).finest(levels, readouts)
            deployment = self._placed(whole, wiring, rounding.seen.samples.steps)
            yield Mapping(deployment, (*passes, "start spike") if starts else passes)

    def _placed(self, levels: list[ChipLevel], wiring: ChipWiring, steps: int) -> Deployment:
        host = TrainsCoding.host_for(
            self.network, wiring.on_chip, wiring.chip_lags, steps, wiring.references
        )
        graph = (host.coding.n_inputs, [level.synapses for level in levels])
        fewer = "a narrower first layer" if wiring.on_chip.start else "with fewer input channels"
        check_graph(self.profile, *graph, len(host.coding.outputs), _NO_RELAYS, fewer)
        return self.placed(levels, host, max(steps, 2), _NO_RELAYS)

    def _best(self, mappings: Iterator[Mapping], samples: Any) -> Mapping:
        """A later one must be clearly better."""
        network = self.network
        wanted = network.decoder(network.read(samples))
        best: Any = None
        least = np.inf
        for mapping in mappings:
            found = mapping.deployment.host.decoder(self._read(mapping.deployment, samples))
            if (loss := _loss(wanted, found)) < WORTHWHILE * least:
                error = float(np.sqrt(np.mean((found - wanted) ** 2)))
                best, least = replace(mapping, error=error), loss
            if not least:
                break
        return best


def _pieces(samples: Sequences, neurons: int, seed: int) -> Sequences:
    """Stretches from all over long recordings, which the fits take as samples."""
    counts = samples.lengths // _PIECE_STEPS
    starts = [k * samples.steps + _PIECE_STEPS * np.arange(n) for k, n in enumerate(counts)]
    wanted = max(MIN_FIT_SAMPLES, min(_MOST_PIECES, _MOST_UPDATES // (_PIECE_STEPS * neurons)))
    chosen = np.random.default_rng(seed).permutation(np.concatenate(starts))[:wanted]
    return Sequences(
        samples.matrix[(chosen[:, None] + np.arange(_PIECE_STEPS)).ravel()], _PIECE_STEPS
    )


def _evened(samples: Sequences) -> Sequences:
    """Of one length for the fits, which a few long samples must not stretch."""
    return samples.lasting(int(np.quantile(samples.lengths, _EVENED_QUANTILE)))


def _loss(wanted: Floats, found: Floats) -> float:
    """The share of labels that change, and the outputs' error, which chance affects less."""
    error = np.mean((found - wanted) ** 2) / (np.mean(wanted**2) or 1)
    return float(np.mean(found.argmax(axis=-1) != wanted.argmax(axis=-1)) + np.sqrt(error) / 4)


class TrainsCalibration(Calibration):
    MAPPER, fixed_options = TrainsMapper, ("window", "steps", "tau_ratio")
    rows: Sequences  # type: ignore[assignment]

    def __init__(
        self, network: SpikeTrainNetwork, samples: Samples, options: Options, task: Task | None
    ) -> None:
        _check_options(options)
        sequences: Any = samples
        self.steps, self.shared_steps = sequences.steps, sequences.shared_steps
        self.values = InputValues()
        if network.duration_s is not None:  # it is remembered as the calibration samples' length
            network = replace(network, duration_s=None)
        super().__init__(with_pools_joined(network), samples, options, task)
        self.seed = options.seed

    @classmethod
    def check(cls, network: SpikeTrainNetwork, profile: Profile) -> None:
        """The cores' limits must wait for the data, which decide what the host runs."""
        neuron = neuron_of(profile)
        if not neuron.step and (neuron.leaks or neuron.tick or profile.noise != Noise()):
            raise DoesNotFitError(
                f"A spike-train network is defined step by step, with decays of its own, but "
                f"{profile.name} runs in continuous time, and we simulate only one spike per "
                "neuron there. Choose ideal, or a clocked chip such as loihi1, loihi2, spinnaker1, "
                "spinnaker2-8bit or xylo-audio2."
            )
        check_size(network, profile.model_copy(update={"cores": None}))

    @classmethod
    def why_not_finetuned(cls, profile: Profile) -> str | None:
        if not profile.clockless:
            return None
        return (
            f"finetune replays a chip's spikes step by step, but {profile.name} has no clock, and "
            "takes events one at a time. Choose a clocked chip such as loihi2."
        )

    def tuner(self, deployment: Deployment, aims: Aims) -> Tuner:
        return TrainsTuner(deployment, aims, self.rows[:_SCALING_SAMPLES])

    def _chunk_size(self) -> int:
        """No neuron runs yet, so a constant input takes the room of one step."""
        network: Any = self.network
        return chunk_size(network) if network.constant_steps else super()._chunk_size()

    def _see(self, rows: Any) -> Any:
        self.values.add(rows)
        return rows

    def with_source(self, found: Mapping, options: Options) -> Deployment:
        network, coding = cast(Any, self.network), cast(Any, found.deployment.coding)
        deployment = found.deployment.suited_to(self.samples).changed(
            network=replace(coding.network, input=network.input),
            window_levels=window_levels(network, coding.network),
            one_length=self.shared_steps is not None,
        )
        return super().with_source(replace(found, deployment=deployment), options)

    def placed(self, draft: Deployment) -> Deployment:
        """The start of a long recording stands for all of it."""
        rows: Any = self.rows.lasting(_PIECE_STEPS) if self.steps > _PIECE_STEPS else self.rows
        return well_placed(draft, draft.known_source.options, rows)

    def _fit_count(self) -> int:
        affordable = _MOST_UPDATES // (self.steps * self.network.n_total)
        return min(_MOST_SAMPLES, max(MIN_FIT_SAMPLES, affordable))

    def deploy_with(self, mapper: Mapper, window: float, plain_weights: bool = False) -> Deployment:
        network: Any = mapper.network
        if self.values.taken_as(network, mapper.profile) == "currents":
            mapper = replace(mapper, network=replace(network, input="currents"))
        if not mapper.profile.clockless or mapper.options.plain:
            return super().deploy_with(mapper, window, plain_weights)
        count = min(_SEARCH_SAMPLES, _SEARCH_UPDATES // (self.steps * self.network.n_total))
        order = np.random.default_rng(self.seed).permutation(len(self.samples))
        rows = self.samples.rows(order[: max(count, MIN_FIT_SAMPLES)])
        return self.with_source(mapper.calibrated(window, rows), mapper.options)

    def _best_window(self, mapper: Any) -> float:
        _check_options(mapper.options)
        return float(self.steps)

    def _warnings(self, deployment: Deployment) -> tuple[str, ...]:
        network: Any = self.network
        return (
            *self.values.warnings(network, deployment.profile),
            *pool_warnings(network, spiking := cast(Any, deployment.coding).network),
            *differences(spiking, deployment),
        )

    def left_out(self, window: float) -> Mask:
        return np.zeros(len(self.samples), bool)

    def effects(self, deployment: Deployment, window_use: float) -> Effects:
        kind = ClocklessEffects if deployment.profile.clockless else TrainsEffects
        return kind(deployment, self.deploy_with, window_use)


def _check_options(options: Options) -> None:
    for name in TrainsCalibration.fixed_options:
        if getattr(options, name) is not None:
            raise CalibrationError(
                f"{flag(name)} does not apply to a spike-train network: its data set the steps, "
                "and its file the time constants. Leave the flag out."
            )
