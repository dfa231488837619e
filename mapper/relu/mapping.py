"""The calibration of a ReLU network, its mapper's list of passes, and the causes of its error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from hardware_profiles import Profile, neuron_of
from hardware_profiles.neurons.continuous import ideal_profile
from hardware_profiles.schema import Noise
from mapper.calibration import Calibration, Samples
from mapper.deployment.deployment import Deployment
from mapper.effects import CLIPPING, GRID, LEAK, MISMATCH, OVERFLOW, WEIGHTS, Effects, Variant
from mapper.errors import CalibrationError, DoesNotFitError, MappingError
from mapper.fitting.decoder import AnalyticTargets, Mapping
from mapper.options import Options
from mapper.pipeline import MIN_FIT_SAMPLES, Mapper
from mapper.placement.limits import check_graph
from mapper.relu.coding import ReluCoding, can_tie
from mapper.relu.lowering import Lowering
from mapper.relu.own_ranges import best_ranges, with_listed
from mapper.relu.ranges import Activations, Ranges, oddness, with_kernels_apart
from mapper.relu.ties import keeping_ties
from snn_base.background import started
from snn_base.convolution import Convolution
from snn_base.progress import progress
from snn_base.values import Floats, Mask
from snn_models.origin import Task
from snn_models.relu.network import ReluNetwork

_RANGE_SAMPLES, _RANGE_VALUES = 3000, 60_000_000


@dataclass(frozen=True)
class ReluMapper(Mapper):
    network: ReluNetwork
    # The ranges and the listed levels of another deployment, so that its faults can be told apart.
    ranges: Ranges | None = None
    listed: tuple[int, ...] = ()

    def _mapped(self, window: float, samples: Floats, plain_weights: bool) -> Mapping:
        fit = not self.options.plain and len(samples) >= MIN_FIT_SAMPLES
        deployment = self._lowered(samples, fit)
        passes: tuple[str, ...] = ("range fit",) if fit and neuron_of(self.profile).step > 0 else ()
        passes += ("bias correction",) if fit and self.profile.weights.bits else ()
        if not passes:
            return Mapping(deployment)
        coding = cast(ReluCoding, deployment.coding)
        # The model runs while the engine is loaded or compiled, which takes one core.
        with started(lambda: coding.analytic(self.network, samples, hidden=False)) as solved:
            read, analytic = self._read(deployment, samples), solved()
        with progress("Fitting the decoder"):
            targets = AnalyticTargets(self.network, deployment.host, samples, analytic)
            return targets.with_best_decoder(deployment, read, passes)

    def _lowered(self, samples: Floats, fit: bool) -> Deployment:
        """The deployment before any fit of the decoder."""
        neuron, network = neuron_of(self.profile), self.network
        steps = neuron.step_choices(self.options.steps)[0]
        seen, ranges = self._ranges(samples, neuron.counted(steps), fit)

        def lowered(delays: Floats | None) -> Deployment:
            lowering = Lowering(seen, ranges, neuron, steps, fit, delays, self.options.stream)
            with progress("Lowering the levels", len(network.layers)) as advance:
                lowering.run(advance)
            return self._finished(lowering, steps)

        at_low = seen.values[:, network.outputs] == ranges.lows[network.outputs].astype(np.float32)
        if can_tie(network, ranges, at_low):
            return keeping_ties(lowered, self.network, ranges, samples, fit)
        return lowered(None)

    @progress("Placing the neurons")
    def _finished(self, lowering: Lowering, steps: int) -> Deployment:
        (levels, host, stream), relays = lowering.finish(), np.zeros(0, np.int64)
        projections, outputs = [level.synapses for level in levels], len(self.network.outputs)
        check_graph(self.profile, host.coding.n_inputs, projections, outputs, relays)
        return self.placed(levels, host, steps, relays, **stream)

    @progress("Finding the ranges")
    def _ranges(self, samples: Floats, steps: int | None, fit: bool) -> tuple[Activations, Ranges]:
        seen = Activations(with_kernels_apart(self.network), samples)
        if self.ranges:
            return seen.within(with_listed(seen.network, list(self.listed))), self.ranges
        if not (fit and steps):
            return seen, seen.ranges(steps, plain=not fit)
        # A chip that shares kernels would pay for listed hidden levels with many more cores.
        cores = self.profile.cores
        return best_ranges(seen, steps, hidden=not (cores and cores.shared_kernels))


class ReluCalibration(Calibration):
    MAPPER, streams = ReluMapper, True

    def __init__(
        self, network: ReluNetwork, samples: Samples, options: Options, task: Task | None
    ) -> None:
        if options.window:
            raise CalibrationError(
                "--window does not apply to a ReLU network, each of whose levels has its own; "
                "use --steps."
            )
        super().__init__(network, samples, options, task)
        self.odd = np.zeros(len(samples), bool)
        if not options.plain:  # only the fitted samples set the ranges
            with progress("Looking for odd samples"):
                self.odd[self.fitted] = oddness(network, self.rows) > 1

    @classmethod
    def check(cls, network: ReluNetwork, profile: Profile) -> None:
        """These come first, since a smaller network would not get past them."""
        if network.is_linear:
            raise MappingError(
                "No ReLU or max-pool lies between the network's input and its output, so a chip "
                "would have nothing to compute. Give a network with at least one."
            )
        if profile.cores and profile.weights.bits and not neuron_of(profile).step:
            raise DoesNotFitError(
                f"A ReLU network needs reference currents far above the largest weight of "
                f"{profile.name}. Choose a clocked chip, such as loihi1 or spinnaker2."
            )
        super().check(network, profile)

    @classmethod
    def why_not_streamed(cls, profile: Profile) -> str | None:
        return (reason := neuron_of(profile).why_not_clearing) and (
            f"--stream needs levels that clear themselves, which {profile.name} cannot do: "
            f"{reason}. Leave it out, or choose loihi1, loihi1-lava or loihi2."
        )

    def _fit_count(self) -> int:
        """Each channel needs its rare large values."""
        return min(_RANGE_SAMPLES, max(MIN_FIT_SAMPLES, _RANGE_VALUES // self.network.n_total))

    def left_out(self, window: float) -> Mask:
        return self.odd

    def effects(self, deployment: Deployment, window_use: float) -> Effects:
        return ReluEffects(deployment, self.deploy_with, window_use)


class ReluEffects(Effects):
    """Reference spikes are made for one chip's rule, so no fault can be lifted out afterwards.

    Each variant has one fault more than the one before, and is measured against that.
    """

    def makers(self) -> dict[str, Callable[[], Variant | None]]:
        neuron, real = self.neuron, self.real
        chain = {
            CLIPPING: ideal_profile(real.program.clock.window),
            GRID: neuron.timing_only(self.steps, ticks=True) if neuron.tick else None,
            WEIGHTS: neuron.rounding_only(self.steps) if real.profile.weights.bits else None,
            LEAK: real.profile.model_copy(update={"noise": Noise()}) if neuron.leaks else None,
            MISMATCH: real.profile if real.profile.noise.random else None,
        }
        self._before: Deployment | None = None
        makers = {name: partial(self._next, profile) for name, profile in chain.items()}
        # Wider registers would move the floor, and such a stream is laid out so that none wraps.
        floored = self.options.stream and neuron.clearing == "floor"
        return {**makers, OVERFLOW: (lambda: None) if floored else self._overflow}

    def _next(self, profile: Profile | None) -> Variant | None:
        if profile is None:
            return None
        ranges = cast(ReluCoding, self.real.coding).known_ranges
        listed = tuple(
            k
            for k, level in enumerate(self.real.program.projections)
            if not any(isinstance(part, Convolution) for part in level.parts)
        )
        stream = self.options.stream and bool(neuron_of(profile).clearing)
        options = replace(self.options, stream=stream)
        mapper = ReluMapper(self.network, profile, options, ranges=ranges, listed=listed)
        mapped = self.deploy(mapper, self.real.window)
        variant, self._before = Variant(mapped, self._before), mapped
        return variant
