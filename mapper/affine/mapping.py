"""The mapper of affine spiking networks, as its list of passes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hardware_profiles import neuron_of
from mapper.affine.coding import AffineCoding
from mapper.affine.timing import Plan
from mapper.affine.weights import chip_levels
from mapper.deployment.coding import Coding
from mapper.deployment.deployment import Deployment
from mapper.deployment.host import Host
from mapper.deployment.running import Runner
from mapper.errors import DoesNotFitError, MappingError
from mapper.fitting.decoder import WORTHWHILE, AnalyticTargets, Mapping
from mapper.pipeline import MAPPING_STREAM, MIN_FIT_SAMPLES, Mapper
from mapper.placement.limits import check_graph
from simulator import Chip
from simulator.program import Clock
from snn_base.background import started
from snn_base.compiled import serial_blas
from snn_base.progress import progress
from snn_base.values import Floats, Ints
from snn_models import Network

# Leak alone is a smooth fault, which a few samples pin down.
_LEAK_SAMPLES = 1000
_JUDGING_CHIPS = 6
_CROWDED = 0.005  # the mean wait of an input spike for its turn, in windows


@dataclass(frozen=True)
class AffineMapper(Mapper):
    network: Network
    threshold_factors: Floats | None = None  # [chip neuron] of the one chip that it maps for
    coarse: bool = False  # whether a weight on several synapses is rounded as a whole

    def _mapped(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        """More time per window means more leak, but weaker synapses and less crowded inputs."""
        fixed = self.options.tau_ratio or self.threshold_factors is not None
        longer = [] if fixed else neuron_of(self.profile).longer_windows()
        profiles = (self.profile, *longer)

        @cache
        def attempt(index: int) -> Mapping:
            mapper = replace(self, profile=profiles[index])._in_fewest_cores(window)
            mapping = mapper._fitted(window, samples, plain_weights)
            passes: tuple[str, ...] = ("a longer window",) if index else ()
            passes += ("coarser weights to save room",) if mapper.coarse else ()
            return replace(mapping, passes=mapping.passes + passes)

        # If the error still falls from the second window to the third, the first is no rival.
        with suppress(DoesNotFitError):
            second = replace(self, profile=longer[0]).plain(window) if len(longer) == 2 else None
            if second and crowded(second.coding, samples) and attempt(2).error < attempt(1).error:
                return attempt(2)
        found: list[Mapping] = []
        for index in range(len(profiles)):
            try:
                found.append(mapping := attempt(index))
            except DoesNotFitError:
                if found or index < len(longer):
                    continue
                raise
            if mapping.error == np.inf or not crowded(mapping.deployment.coding, samples):
                break
        return min(found, key=lambda mapping: mapping.error)

    def _in_fewest_cores(self, window: float) -> "AffineMapper":
        """Finer weights keep more of the small ones, which is not worth a further core."""
        if not neuron_of(self.profile).full_gain_scale or (cores := self._cores(window)) <= 1:
            return self
        coarse = replace(self, coarse=True)
        return coarse if coarse._cores(window) < cores else self

    def _cores(self, window: float) -> float:
        try:
            return core_count(self.plain(window))
        except DoesNotFitError:
            return np.inf

    def _fitted(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        plain_weights |= self.network.signed  # the weight fit needs positive ones
        profile, neuron, plain = self.profile, neuron_of(self.profile), self.plain(window)
        passes: tuple[str, ...] = ("calibrated rounding",) if profile.weights.bits else ()
        passes += ("leak compensation",) if neuron.leaks else ()
        faultless = not passes and not profile.noise.random and neuron.tick is None
        if self.options.plain or faultless or len(samples) < MIN_FIT_SAMPLES:
            return Mapping(plain)
        targets = self.memory.targets(self.network, plain.host, samples)
        times = targets.analytic.activity[: targets.fitted][
            : None if profile.weights.bits else _LEAK_SAMPLES
        ]
        choices = neuron.step_choices(self.options.steps) if passes and not plain_weights else ()
        # Much of a trial takes only one core, so the plain mapping's runs beside the fits.
        with started(lambda: self._judged(plain, targets, samples)) as judged_plainly:
            fitted = (self._deploy(window, steps, times) for steps in choices)
            rivals = [self._judged(each, targets, samples, passes) for each in fitted]
            best = judged_plainly()
        for rival in rivals:
            if rival.error < WORTHWHILE * best.error:
                best = replace(rival, weight_fit_samples=len(times))
        return best

    def _judged(
        self,
        deployment: Deployment,
        targets: AnalyticTargets,
        samples: Floats,
        passes: tuple[str, ...] = (),
    ) -> Mapping:
        """One decoder for all instances favours robust weights, and one for each precise ones."""
        found = targets.with_best_decoder(deployment, self._read(deployment, samples), passes)
        if not (self.decoder_per_chip and self.profile.noise.random):
            return found
        runner = Runner(deployment)
        chips = (Chip(self.options.seed, k, MAPPING_STREAM) for k in range(_JUDGING_CHIPS))
        reads = (runner.run(samples, chip).decoder_inputs for chip in chips)
        errors = [targets.with_best_decoder(deployment, read).error for read in reads]
        return replace(found, error=float(np.mean(errors)))

    @serial_blas()
    def agreement(self, deployment: Deployment, samples: Floats) -> float:
        """The share of the model's labels that it keeps, on the samples that the fits hold out."""
        held_out, host, head = samples[-(len(samples) // 5) :], deployment.host, self.network.head
        analytic = host.coding.analytic(self.network, held_out)
        wanted = host.decode(analytic.read + analytic.shift[:, None], original=True)
        found = host.decode(self._read(deployment, held_out))
        return float(head.rule(wanted.shape[1]).kept(found, wanted).mean())

    def plain(self, window: float) -> Deployment:
        return self._deploy(window, neuron_of(self.profile).step_choices(self.options.steps)[0])

    @serial_blas()
    def plain_error(self, window: float, samples: Floats) -> float:
        """The plain mapping's squared output error, as a share of the outputs' variance.

        A sample counts for at most 1, which is also what a sample outside the window counts for.
        """
        try:
            plain = self._in_fewest_cores(window).plain(window)
        except DoesNotFitError:
            return np.inf
        outputs = self.network.decoder(self._read(plain, samples))
        wanted = AnalyticTargets(self.network, plain.host, samples).outputs
        squares = np.mean((outputs - wanted) ** 2, axis=1)
        # The median is not moved by the odd samples that a long window still holds.
        variance = np.median(np.mean((wanted - np.median(wanted, axis=0)) ** 2, axis=1))
        return float(np.mean(np.minimum(squares / variance, 1))) if variance else 0.0

    def _deploy(self, window: float, steps: int, times: Floats | None = None) -> Deployment:
        network, neuron = self.network, neuron_of(self.profile)
        if network.absolute_times:
            raise MappingError(
                "This network was given in one chip's own weights, so it cannot be mapped anew, "
                "as compare, tune and --explain do. Validate its deployment as it is."
            )
        neuron = neuron.with_coarse_weights() if self.coarse else neuron
        plan = Plan(network, neuron, window, steps)
        if self.threshold_factors is not None:
            plan.make_up_for(self.threshold_factors)
        if len(plan.relays):  # the limits again, with the neurons that the delays need
            graph = (plan.n_inputs, plan.levels, len(plan.outputs), plan.relays)
            check_graph(self.profile, *graph, "with fewer input neurons")
        with progress("Fitting weights", len(plan.origins) - plan.n_inputs) as advance:
            levels = chip_levels(plan, neuron, times, advance, self.memory.factors)
        clock = Clock(plan.chip_window, neuron.tick, plan.duration)
        host = self.host(window, clock, plan.lags, plan.outputs)
        return self.placed(levels, host, steps, plan.relays)

    def _read(self, deployment: Deployment, samples: Floats) -> Floats:
        if self.threshold_factors is not None:  # these errors are known, and no longer random
            known = {"threshold_spread": 0.0, "gain_spread": 0.0}  # a gain acts as a threshold
            noise = self.profile.noise.model_copy(update=known)
            deployment = deployment.changed(
                profile=self.profile.model_copy(update={"noise": noise}),
                thresholds=deployment.thresholds * self.threshold_factors,
            )
        return super()._read(deployment, samples)

    def host(self, window: float, clock: Clock, lags: Floats, outputs: Ints) -> Host:
        network = self.network
        coding = AffineCoding(
            encoder=network.encoder,
            unused_inputs=network.unused_inputs,
            window=window,
            clock=clock,
            lags=lags,
            outputs=outputs,
            horizon=network.horizon,
            last_spike=network.last_spike,
            absolute=network.absolute_times,
        )
        decoder = network.decoder
        return Host(
            coding=coding,
            decoder=decoder,
            original_decoder=decoder,
            clip=network.clip,
            head=network.head,
        )


def core_count(deployment: Deployment) -> int:
    return deployment.program.n_cores


def crowded(coding: Coding, samples: Floats) -> bool:
    """Whether input spikes wait for their turn so long that a longer window may help."""
    if not coding.clock.input_interval:
        return False
    free = replace(coding, clock=coding.clock._replace(input_interval=0.0))
    sent, due = (c.encode(samples[:100])[1].clip(max=coding.clock.latency) for c in (coding, free))
    return bool(np.mean(sent - due) > _CROWDED * coding.clock.window)
