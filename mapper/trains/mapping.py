"""The calibration of a spike-train network, and the mappings that it chooses from."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hardware_profiles import Profile, neuron_of
from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import MAX_STEPS, Noise
from mapper.calibration import Calibration, Samples
from mapper.decoder_fit import WORTHWHILE, Mapping
from mapper.deployment import Deployment
from mapper.effects import Effects
from mapper.errors import CalibrationError, DoesNotFitError
from mapper.limits import check_graph, check_network
from mapper.options import Options, flag
from mapper.pipeline import MIN_FIT_SAMPLES, ChipLevel, Mapper
from mapper.trains.activity import Activity
from mapper.trains.coding import TrainsCoding, on_chip_levels
from mapper.trains.fit import fitted
from mapper.trains.levels import RealLevel, converted, imported
from mapper.trains.notes import differences
from mapper.trains.rounding import Rounding
from mapper.trains.wiring import Wiring
from snn_base.progress import progress
from snn_base.sequences import Sequences
from snn_base.values import Floats, Mask
from snn_models.origin import Task
from snn_models.trains.network import SpikeTrainNetwork

_MOST_SAMPLES, _MOST_UPDATES = 3000, 100_000_000  # of all neurons, in all steps of those samples
_NO_RELAYS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class TrainsMapper(Mapper):
    network: SpikeTrainNetwork

    def _mapped(self, window: float, samples: Any, plain_weights: bool) -> Mapping:
        neuron, real_valued = neuron_of(self.profile), not samples.are_counts
        if not isinstance(neuron, SteppedNeuron):
            from mapper.trains.exact import exact

            return Mapping(exact(self.network, self.profile, real_valued, samples.steps))
        wiring = Wiring(self.network, on_chip_levels(self.network, real_valued), neuron.rule)
        fit = not (self.options.plain or plain_weights) and len(samples) >= MIN_FIT_SAMPLES
        held_out = len(samples) // 2 if fit else 0
        rounding = Rounding(neuron, wiring, Activity(self.network, samples[held_out:]))
        plain = self._plain(rounding)
        if self.options.plain:
            return plain
        judged = samples[: held_out or len(samples)]
        own = self._own(rounding, fit, plain.deployment.program.uses_readouts)
        best = self._best([plain, *own], judged)
        used = len(rounding.seen.samples) * ("weight fit" in best.passes)
        return replace(best, fit_samples=len(judged) + used, weight_fit_samples=used)

    def _plain(self, rounding: Rounding) -> Mapping:
        neuron, wiring, steps = rounding.neuron, rounding.wiring, rounding.seen.samples.steps
        levels = [rounding.imported(imported(wiring, k, neuron, steps)) for k in wiring.on_chip]
        way = "the maker's importer" if self.profile.importer else "nearest rounding"
        return Mapping(self._placed(levels, wiring, steps), (way,))

    def _own(self, rounding: Rounding, fit: bool, readouts: bool) -> Iterator[Mapping]:
        """Unfitted and fitted, and both again with pinned thresholds if the chip fires too often."""
        neuron, wiring, steps = rounding.neuron, rounding.wiring, rounding.seen.samples.steps
        levels = [converted(wiring, index, neuron, steps) for index in wiring.on_chip]
        hidden = len(levels) - readouts
        ways: dict[tuple[str, ...], list[RealLevel]] = {("neuron scales",): levels}
        bursts = neuron.rule.spikes_per_step > 1 and neuron.rule.potential.overflow == "saturate"
        if bursts and self.network.convention.spikes_per_step == 1 and not neuron.rule.spike_caps:
            pinned = [replace(level, pinned=k < hidden) for k, level in enumerate(levels)]
            ways["neuron scales", "one spike a step"] = pinned
        with progress("Fitting the neurons", fit * len(ways) * len(levels)) as advance:
            for passes, start in list(ways.items()) * fit:
                ways[*passes, "weight fit"] = found = []
                for k, level in enumerate(start):
                    other = level.reset != self.network.convention.reset or level.pinned
                    own_synapse = other and k < hidden and neuron.rule.latency == 1
                    found.append(fitted(level, rounding.seen, own_synapse))
                    advance(1)
        for passes, way in ways.items():
            with suppress(DoesNotFitError):  # it can have more synapses than the plain mapping
                yield Mapping(self._placed(rounding.finest(way, readouts), wiring, steps), passes)

    def _placed(self, levels: list[ChipLevel], wiring: Wiring, steps: int) -> Deployment:
        host = TrainsCoding.host_for(self.network, wiring.on_chip, wiring.chip_lags, steps)
        graph = (host.coding.n_inputs, [level.synapses for level in levels])
        fewer = "a narrower first layer" if wiring.on_chip.start else "with fewer input channels"
        check_graph(self.profile, *graph, len(host.coding.outputs), _NO_RELAYS, fewer)
        return self.placed(levels, host, max(steps, 2), _NO_RELAYS)

    def _best(self, mappings: list[Mapping], samples: Any) -> Mapping:
        """A later one must be clearly better."""
        network = self.network
        wanted = network.decoder(network.read_out(network.run(samples)))
        best, least = mappings[0], np.inf
        for mapping in mappings:
            found = network.decoder(self._read(mapping.deployment, samples))
            if (loss := _loss(wanted, found)) < WORTHWHILE * least:
                error = float(np.sqrt(np.mean((found - wanted) ** 2)))
                best, least = replace(mapping, error=error), loss
        return best


def _loss(wanted: Floats, found: Floats) -> float:
    """The share of labels that change, and the outputs' error, which chance affects less."""
    error = np.mean((found - wanted) ** 2) / (np.mean(wanted**2) or 1)
    return float(np.mean(found.argmax(axis=1) != wanted.argmax(axis=1)) + np.sqrt(error) / 4)


class TrainsCalibration(Calibration):
    MAPPER = TrainsMapper
    rows: Sequences  # type: ignore[assignment]

    def __init__(
        self, network: SpikeTrainNetwork, samples: Samples, options: Options, task: Task | None
    ) -> None:
        _check_options(options)
        self.steps = samples.rows(slice(1)).shape[1]
        if self.steps > MAX_STEPS:
            raise CalibrationError(
                f"The samples have {self.steps:,} steps; a chip's run has at most {MAX_STEPS:,}. "
                "Cut them into shorter samples, and give --carry-over."
            )
        super().__init__(network, samples, options, task)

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
        check_network(network, profile.model_copy(update={"cores": None}))

    def _fit_count(self) -> int:
        affordable = _MOST_UPDATES // (self.steps * self.network.n_total)
        return min(_MOST_SAMPLES, max(MIN_FIT_SAMPLES, affordable))

    def _best_window(self, mapper: Any) -> float:
        _check_options(mapper.options)
        return float(self.steps)

    def _notes(self, deployment: Deployment) -> tuple[str, ...]:
        return tuple(differences(self.network, deployment))  # type: ignore[arg-type]

    def left_out(self, window: float) -> Mask:
        return np.zeros(len(self.samples), bool)

    def effects(self, deployment: Deployment, window_use: float) -> Effects:
        from mapper.trains.effects import TrainsEffects

        return TrainsEffects(deployment, self.deploy_with, window_use)


def _check_options(options: Options) -> None:
    for name in ("window", "steps", "tau_ratio"):
        if getattr(options, name) is not None:
            raise CalibrationError(
                f"{flag(name)} does not apply to a spike-train network: its data set the steps, "
                "and its file the time constants. Leave the flag out."
            )
