"""The passes that the mappers of all kinds of model share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from hardware_profiles import Neuron, Profile, neuron_of
from mapper.deployment.deployment import Deployment, uses_readouts
from mapper.deployment.host import Host
from mapper.deployment.running import Runner
from mapper.errors import DoesNotFitError
from mapper.fitting.decoder import AnalyticTargets, Mapping
from mapper.fitting.factors import Factors
from mapper.options import Options
from mapper.placement.choosing import best_placement, has_choice
from mapper.placement.cores import place
from mapper.placement.load_counter import LoadCounter
from mapper.placement.real_time import CoreLoad, events_per_step, slowed_down
from simulator import Chip, Population, Program
from snn_base.compiled import serial_blas
from snn_base.progress import progress
from snn_base.projections import Projection, latest_source
from snn_base.values import Floats, Ints
from snn_models.model import Model

# The fits use at most this many calibration samples, and hold a fifth of them out.
FIT_SAMPLES = 5000
MIN_FIT_SAMPLES = 20
# Mapping sees a fresh instance every few samples, so that it cannot learn any one's mismatch.
_SAMPLES_PER_INSTANCE, MAPPING_STREAM = 8, 1
_SPIKES_PER_RUN = 2_000_000
_LOAD_SAMPLES = 1000
# Placements are judged on so many samples, or on as many as have so many neurons in all.
_TRAFFIC_SAMPLES, _TRAFFIC_NEURONS = 16, 200_000


@dataclass(frozen=True)
class ChipLevel:
    synapses: Projection
    thresholds: Floats
    weight_unit: float  # 0 for real weights
    inhibition: Floats | float = 0.0
    population: Population | None = None  # of all levels, or of none


def needs_inhibition(neuron: Neuron, duration: float) -> bool:
    if neuron.refractory_max >= duration - 1:
        return False
    if not neuron.inhibition_max:
        raise DoesNotFitError(
            f"A sample runs for {duration:g} steps, but {neuron.profile.name} keeps a neuron "
            f"from firing again for {neuron.refractory_max} and has no self-inhibition. Use fewer "
            "--steps."
        )
    return True


def in_real_time(deployment: Deployment, samples: Floats) -> Deployment:
    """Itself, unless its busiest core needs a longer step."""
    if events_per_step(deployment.profile) is None:
        return deployment
    some = samples[: min(_LOAD_SAMPLES, 1 + 5 * _SPIKES_PER_RUN // deployment.program.n_total)]
    peak = CoreLoad(deployment.program).peak(Runner(deployment).run(some).events)
    profile = slowed_down(deployment.profile, peak)
    return deployment if profile is deployment.profile else deployment.changed(profile=profile)


def well_placed(deployment: Deployment, options: Options, samples: Floats) -> Deployment:
    """A finished mapping, on the cores that suit the traffic of some samples."""
    if not has_choice(deployment.profile, options):
        return deployment
    some = samples[: min(_TRAFFIC_SAMPLES, 1 + _TRAFFIC_NEURONS // deployment.program.n_total)]
    traffic = cache(lambda: Runner(deployment.suited_to(some)).run(some))

    def period(program: Program) -> float:
        return LoadCounter(program).period_seconds(traffic())

    judge = period if deployment.profile.step_time else None
    with progress("Choosing the placement"):
        return deployment.changed(cores=best_placement(deployment.program, options, judge))


@dataclass
class Memory:
    """What all mappings of one model to the same samples have in common."""

    drawn: dict[Any, Floats] = field(default_factory=dict)  # the noise of their trials
    known: tuple[Any, AnalyticTargets] | None = None  # the samples, and what the model does
    factors: Factors | None = None  # they are large, so only callers of many mappings ask for them

    def targets(self, network: Model, host: Host, samples: Floats) -> AnalyticTargets:
        """For a kind of model whose targets are the same for any `host`."""
        if (found := self.targets_of(samples)) is None:
            self.known = (samples, found := AnalyticTargets(network, host, samples))
        return found

    def targets_of(self, samples: Any) -> AnalyticTargets | None:
        return known[1] if (known := self.known) and known[0] is samples else None


@dataclass(frozen=True)
class Mapper(ABC):
    """`profile` already has the options applied. `as_run` changes a deployment before each run."""

    network: Model
    profile: Profile
    options: Options
    as_run: Callable[[Deployment], Deployment] = lambda deployment: deployment
    decoder_per_chip: bool = field(default=False, kw_only=True)  # each instance will get its own
    memory: Memory = field(default_factory=Memory, kw_only=True, compare=False)

    @serial_blas()
    def calibrated(self, window: float, samples: Floats, plain_weights: bool = False) -> Mapping:
        """Map plainly, then keep each calibrated pass that helps on samples that it did not fit.

        `samples` are in random order. With `plain_weights`, only the decoder is fitted.
        """
        return self._in_real_time(self._mapped(window, samples, plain_weights), samples)

    @abstractmethod
    def _mapped(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        """The passes of its own kind."""

    def _in_real_time(self, found: Mapping, samples: Floats) -> Mapping:
        if events_per_step(self.profile):  # the step depends on the cores that were asked for
            found = replace(found, deployment=well_placed(found.deployment, self.options, samples))
        if (slower := in_real_time(found.deployment, samples)) is found.deployment:
            return found
        return replace(found, deployment=slower, passes=(*found.passes, "a longer step"))

    def _read(self, deployment: Deployment, samples: Any) -> Floats:
        """What the decoder gets."""
        size = max(16, _SPIKES_PER_RUN // deployment.program.n_total)
        size = _SAMPLES_PER_INSTANCE if self.profile.noise.random else size
        with progress("Trying the mapping", len(samples)) as advance:
            runner, parts, encoded = Runner(self.as_run(deployment)), [], None
            if targets := self.memory.targets_of(samples):
                coding = runner.deployment.coding
                encoded = coding.encode_all(samples, self.network, targets.analytic)
            for index, start in enumerate(range(0, len(samples), size)):
                chip = Chip(self.options.seed, index, MAPPING_STREAM, self.memory.drawn)
                part = slice(start, start + size)
                sent = encoded and (encoded[0][part], encoded[1][part])
                parts.append(runner.run(samples[part], chip, 0, advance, sent).decoder_inputs)
        return np.concatenate(parts)

    def placed(
        self, levels: list[ChipLevel], host: Host, steps: int, relays: Ints, **stream: Any
    ) -> Deployment:
        coding = host.coding
        inputs, projections = np.zeros(coding.n_inputs), tuple(level.synapses for level in levels)
        inhibition = [np.full(level.synapses.size, level.inhibition) for level in levels]
        readouts = uses_readouts(
            neuron_of(self.profile), coding.n_inputs, projections, coding.outputs
        )
        # Nothing on the chip can hear its output neurons.
        readouts &= max(map(latest_source, projections)) < len(coding.lags) - projections[-1].size
        unplaced = Program(
            profile=self.profile,
            n_inputs=coding.n_inputs,
            projections=projections,
            steps=steps,
            latency=coding.clock.latency,
            weight_units=np.array([level.weight_unit for level in levels]),
            thresholds=np.concatenate([inputs, *(level.thresholds for level in levels)]),
            inhibition=np.concatenate([inputs, *inhibition]),
            relays=relays,
            populations=tuple(level.population for level in levels if level.population),
            cores=np.zeros(len(coding.lags), dtype=np.int64),
            uses_readouts=readouts,
            **stream,
        )
        return Deployment(replace(unplaced, cores=place(unplaced)), host)
