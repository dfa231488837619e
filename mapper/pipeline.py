"""The mapper, as its list of passes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

import numpy as np

from hardware_profiles import Profile, neuron_of
from mapper.affine.chip_weights import unmapped_levels
from mapper.affine.timing import Plan
from mapper.affine.weights import ChipLevel, chip_levels
from mapper.decoder_fit import WORTHWHILE, AnalyticTargets, Mapping
from mapper.deployment import Deployment, uses_readouts
from mapper.errors import DoesNotFitError, MappingError
from mapper.host import Host
from mapper.limits import check_graph, check_plan
from mapper.options import Options
from mapper.placement import place
from mapper.real_time import CoreLoad, events_per_step, slowed_down
from mapper.relu.lowering import Lowering
from mapper.relu.ranges import Activations, with_kernels_apart
from mapper.relu.ties import can_tie, keeping_ties
from mapper.running import Runner
from simulator import Chip, Program
from simulator.program import Clock
from snn_base.compiled import serial_blas
from snn_base.values import Floats, Ints
from snn_models import Network
from snn_models.affine.leaky_network import LeakyNetwork
from snn_models.model import Model
from snn_models.relu.network import ReluNetwork

# The fits use at most this many calibration samples, and hold a fifth of them out.
FIT_SAMPLES = 5000
MIN_FIT_SAMPLES = 20
# Leak alone is a smooth fault, which a few samples pin down.
_LEAK_SAMPLES = 1000
# Mapping sees a fresh instance every few samples, so that it cannot learn any one's mismatch.
_SAMPLES_PER_INSTANCE, _MAPPING_STREAM = 8, 1
_SPIKES_PER_RUN = 2_000_000
_LOAD_SAMPLES = 1000
_CROWDED = 0.005  # the mean wait of an input spike for its turn, in windows

# From a title and a total to a function that takes the work just done.
Progress = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Mapper:
    """`profile` already has the options applied. `as_run` changes a deployment before each run."""

    network: Model
    profile: Profile
    options: Options
    progress: Progress = lambda title, total: nullcontext(lambda done: None)
    as_run: Callable[[Deployment], Deployment] = lambda deployment: deployment
    threshold_factors: Floats | None = None  # [chip neuron] of the one chip that it maps for

    @serial_blas()
    def calibrated(self, window: float, samples: Floats, plain_weights: bool = False) -> Mapping:
        """Map plainly, then keep each calibrated pass that helps on samples that it did not fit.

        `samples` are in random order. With `plain_weights`, only the decoder is fitted.
        """
        if isinstance(self.network, ReluNetwork):
            found = self._lowered(self.network, samples)
        else:
            found = self._in_the_best_window(window, samples, plain_weights)
        return self._in_real_time(found, samples)

    def _in_the_best_window(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        """More time per window means more leak, but weaker synapses and less crowded inputs."""
        fixed = self.options.tau_ratio or self.threshold_factors is not None
        longer = [] if fixed else neuron_of(self.profile).longer_windows()
        found: list[Mapping] = []
        for profile in (self.profile, *longer):
            try:
                mapping = replace(self, profile=profile)._fitted(window, samples, plain_weights)
            except DoesNotFitError:
                if found or profile is not (self.profile, *longer)[-1]:
                    continue
                raise
            passes = ("a longer window",) * (profile is not self.profile)
            found.append(replace(mapping, passes=mapping.passes + passes))
            if mapping.error == np.inf or not _crowded(mapping.deployment.host, samples):
                break
        return min(found, key=lambda mapping: mapping.error)

    def _in_real_time(self, found: Mapping, samples: Floats) -> Mapping:
        deployment = found.deployment
        if events_per_step(deployment.profile) is None:
            return found
        some = samples[: min(_LOAD_SAMPLES, 1 + 5 * _SPIKES_PER_RUN // deployment.program.n_total)]
        peak = CoreLoad(deployment.program).peak(Runner(deployment).run(some).chip_times)
        if (profile := slowed_down(deployment.profile, peak)) is deployment.profile:
            return found
        passes = (*found.passes, "a longer step")
        return replace(found, deployment=deployment.changed(profile=profile), passes=passes)

    def _fitted(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        plain_weights |= bool(self.network.no_proof)  # the weight fit needs positive ones
        profile, neuron, plain = self.profile, neuron_of(self.profile), self.plain(window)
        passes = ("calibrated rounding",) * bool(profile.weights.bits)
        passes += ("leak compensation",) * neuron.leaks
        faultless = not passes and not profile.noise.random and neuron.tick is None
        if self.options.plain or faultless or len(samples) < MIN_FIT_SAMPLES:
            return Mapping(plain)
        targets = AnalyticTargets(self.network, samples)
        best = targets.with_best_decoder(plain, self._read(plain, samples))
        times = targets.times[: targets.fitted][: None if profile.weights.bits else _LEAK_SAMPLES]
        for steps in (
            neuron.step_choices(self.options.steps) if passes and not plain_weights else ()
        ):
            fitted = self._deploy(window, steps, times)
            rival = targets.with_best_decoder(fitted, self._read(fitted, samples), passes)
            if rival.error < WORTHWHILE * best.error:
                best = replace(rival, weight_fit_samples=len(times))
        return best

    def _lowered(self, network: ReluNetwork, samples: Floats) -> Mapping:
        """Ranges that the network already has are kept, so that its faults can be told apart."""
        neuron, options = neuron_of(self.profile), self.options
        fit = not options.plain and len(samples) >= MIN_FIT_SAMPLES
        network, deployment = self._coded(network, samples, fit)
        passes = ("range fit",) * (fit and neuron.step > 0)
        passes += ("bias correction",) * (fit and bool(self.profile.weights.bits))
        if not passes:
            return Mapping(deployment, network=network)
        read = self._read(deployment, samples)
        found = AnalyticTargets(network, samples).with_best_decoder(deployment, read, passes)
        return replace(found, network=network)

    def _coded(
        self, network: ReluNetwork, samples: Floats, fit: bool
    ) -> tuple[ReluNetwork, Deployment]:
        """The network with its ranges, and its deployment before any fit of the decoder."""
        neuron, apart = neuron_of(self.profile), with_kernels_apart(network)
        steps, seen = neuron.step_choices(self.options.steps)[0], Activations(apart, samples)
        if network.ranges is None:
            apart = seen.coded(neuron.counted(steps), plain=not fit)
            network = replace(network, lows=apart.lows, ranges=apart.ranges)

        def lowered(delays: Floats | None) -> Deployment:
            lowering = Lowering(apart, neuron, steps, seen, fit, delays)
            with self.progress("Lowering the levels", len(network.layers)) as advance:
                lowering.run(advance)
            return self._placed(*lowering.finish(), steps, np.zeros(0, np.int64))

        outputs = network.outputs
        if can_tie(network, seen.values[:, outputs] == network.coding[0][outputs]):
            return network, keeping_ties(lowered, network, samples, fit)
        return network, lowered(None)

    def plain(self, window: float) -> Deployment:
        return self._deploy(window, neuron_of(self.profile).step_choices(self.options.steps)[0])

    @serial_blas()
    def plain_error(self, window: float, samples: Floats) -> float:
        """The plain mapping's squared output error, as a share of the outputs' variance.

        A sample counts for at most 1, which is also what a sample outside the window counts for.
        """
        try:
            outputs = self.network.decoder(self._read(self.plain(window), samples))
        except DoesNotFitError:
            return np.inf
        wanted = AnalyticTargets(self.network, samples).outputs
        squares = np.mean((outputs - wanted) ** 2, axis=1)
        # The median is not moved by the odd samples that a long window still holds.
        variance = np.median(np.mean((wanted - np.median(wanted, axis=0)) ** 2, axis=1))
        return float(np.mean(np.minimum(squares / variance, 1))) if variance else 0.0

    def _read(self, deployment: Deployment, samples: Floats) -> Floats:
        """What the decoder gets."""
        if self.threshold_factors is not None:  # these errors are known, and no longer random
            noise = self.profile.noise.model_copy(update={"threshold_spread": 0.0})
            deployment = deployment.changed(
                profile=self.profile.model_copy(update={"noise": noise}),
                thresholds=deployment.thresholds * self.threshold_factors,
            )
        runner, parts = Runner(self.as_run(deployment)), []
        size = max(16, _SPIKES_PER_RUN // deployment.program.n_total)
        size = _SAMPLES_PER_INSTANCE if self.profile.noise.random else size
        with self.progress("Trying the mapping", len(samples)) as advance:
            for index, start in enumerate(range(0, len(samples), size)):
                chip = Chip(self.options.seed, index, _MAPPING_STREAM)
                parts.append(runner.run(samples[start : start + size], chip).decoder_inputs)
                advance(len(parts[-1]))
        return np.concatenate(parts)

    def _deploy(self, window: float, steps: int, times: Floats | None = None) -> Deployment:
        network, neuron = self.network, neuron_of(self.profile)
        assert isinstance(network, Network)
        if isinstance(network, LeakyNetwork):
            raise MappingError(
                "This network was given in one chip's own weights, so it cannot be mapped anew, "
                "as compare, tune and --explain do. Validate its deployment as it is."
            )
        plan = Plan(network, neuron, window, steps)
        if self.threshold_factors is not None:
            plan.make_up_for(self.threshold_factors)
        check_plan(plan, self.profile)
        with self.progress("Fitting weights", len(plan.origins) - plan.n_inputs) as advance:
            levels = chip_levels(plan, neuron, times, advance)
        clock = Clock(plan.chip_window, neuron.tick, plan.duration)
        host = _host(network, window, clock, plan.lags, plan.outputs)
        return self._placed(levels, host, steps, plan.relays)

    def unmapped(self, window: float) -> Deployment:
        """Of a network in the chip's own weights, whose `window` is the profile's."""
        network, neuron = self.network, neuron_of(self.profile)
        assert isinstance(network, LeakyNetwork)
        steps = neuron.step_choices(self.options.steps)[0]
        clock = Clock(neuron.window(steps), neuron.tick, neuron.window(steps))
        host = _host(network, window, clock, np.zeros(network.n_total), network.outputs)
        levels = unmapped_levels(network, self.profile)
        return self._placed(levels, replace(host, absolute=True), steps, np.zeros(0, np.int64))

    def _placed(self, levels: list[ChipLevel], host: Host, steps: int, relays: Ints) -> Deployment:
        inputs, projections = np.zeros(host.n_inputs), tuple(level.synapses for level in levels)
        inhibition = [np.full(level.synapses.size, level.inhibition) for level in levels]
        if host.references:
            check_graph(self.profile, host.n_inputs, projections, len(host.outputs), relays)
        neuron = neuron_of(self.profile)
        unplaced = Program(
            profile=self.profile,
            n_inputs=host.n_inputs,
            projections=projections,
            steps=steps,
            latency=host.clock.latency,
            weight_units=np.array([level.weight_unit for level in levels]),
            thresholds=np.concatenate([inputs, *(level.thresholds for level in levels)]),
            inhibition=np.concatenate([inputs, *inhibition]),
            relays=relays,
            cores=np.zeros(len(host.lags), dtype=np.int64),
            uses_readouts=uses_readouts(neuron, host.n_inputs, projections, host.outputs),
        )
        return Deployment(replace(unplaced, cores=place(unplaced)), host)


def _host(network: Network, window: float, clock: Clock, lags: Floats, outputs: Ints) -> Host:
    return Host(
        encoder=network.encoder,
        unused_inputs=network.unused_inputs,
        window=window,
        clock=clock,
        lags=lags,
        outputs=outputs,
        decoder=network.decoder,
        original_decoder=network.decoder,
        clip=network.clip,
        horizon=network.horizon,
    )


def _crowded(host: Host, samples: Floats) -> bool:
    if not host.clock.input_interval:
        return False
    free = replace(host, clock=host.clock._replace(input_interval=0.0))
    sent, due = (h.encode(samples[:100])[1].clip(max=host.clock.latency) for h in (host, free))
    return bool(np.mean(sent - due) > _CROWDED * host.clock.window)
