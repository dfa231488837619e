"""For each fault of a deployment, a deployment that has only that one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from hardware_profiles import Profile
from hardware_profiles.neurons.continuous import ideal_profile
from hardware_profiles.schema import Noise
from mapper import Deployment
from mapper.affine.approximation import in_continuous_time, leak_only
from mapper.calibration import Calibration
from mapper.pipeline import Mapper
from snn_base.progress import progress
from snn_base.projections import skips_a_level
from snn_models import Network
from spikeport.results.report import Report

LEAK, WEIGHTS, DELAYS, GRID = "leak", "weight rounding", "delay rounding", "time grid"
MISMATCH, WINDOW, OVERFLOW, CLIPPING = "mismatch", "window's end", "overflow", "clipping"

_MOST_STRETCH = 64


@dataclass(frozen=True)
class Variant:
    """The effect is `deployment` against `reference`, or against the analytic network."""

    deployment: Deployment
    reference: Deployment | None = None


class Effects:
    """Each method maps anew, with the options and calibration samples of the real deployment."""

    def __init__(self, deployment: Deployment, calibration: Calibration, report: Report) -> None:
        self.real, self.calibration, self.report = deployment, calibration, report
        self.neuron, self.steps = deployment.program.neuron, deployment.program.steps
        self.network = deployment.known_source.network
        self.options = replace(deployment.known_source.options, steps=self.steps)

    def makers(self) -> dict[str, Callable[[], Variant | None]]:
        """A maker returns `None` if the deployment does not have its fault."""
        return {
            LEAK: self._leak,
            WEIGHTS: self._weights,
            DELAYS: lambda: None if self._wired is None else Variant(self._wired),
            GRID: self._grid,
            MISMATCH: self._mismatch,
            WINDOW: self._window,
            OVERFLOW: self._overflow,
        }

    def _leak(self) -> Variant | None:
        if not self.neuron.leaks:
            return None
        leaky = self._mapped(leak_only(self.real.program))
        return Variant(leaky, self._wired if leaky.program.neuron.delay_max < math.inf else None)

    def _weights(self) -> Variant | None:
        if self.real.profile.weights.bits is None:
            return None
        return Variant(self._mapped(self.neuron.rounding_only(self.steps)), self._wired)

    def _grid(self) -> Variant | None:
        if self.neuron.tick is None:
            return None
        mapper = self._mapper(self.neuron.timing_only(self.steps, ticks=True))
        ticking = self.calibration.deploy_with(mapper, self.real.window, plain_weights=True)
        return Variant(self._stretched(ticking), self._wired)

    def _mismatch(self) -> Variant | None:
        if not (noise := self.real.profile.noise).random:
            return None
        quiet = self.neuron.timing_only(self.steps, ticks=False)
        return Variant(self._mapped(quiet.model_copy(update={"noise": noise})), self._wired)

    def _window(self) -> Variant:
        mapper = self._mapper(ideal_profile(self.real.program.clock.window))
        return Variant(self.calibration.deploy_with(mapper, self.real.window))

    def _overflow(self) -> Variant | None:
        """Overflow depends on the very weights, so they are run again in wide registers."""
        if (wide := self.neuron.with_wide_registers()) is None:
            return None
        return Variant(self._stretched(self.real), self._stretched(self.real.changed(profile=wide)))

    @cached_property
    def _wired(self) -> Deployment | None:
        """The chip's delays and relays, and no other fault; `None` if they are exact."""
        network = self.network
        assert isinstance(network, Network)
        delayed = any(block.delays is not None for block in network.levels)
        # A skip edge is a delay on a chip whose levels each take half a step.
        delayed |= skips_a_level(network.n_inputs, network.levels) and self.neuron.step > 0
        if not delayed or self.neuron.delay_max == math.inf:
            return None
        return self._mapped(self.neuron.timing_only(self.steps, ticks=False), plain_weights=True)

    def _mapper(self, profile: Profile) -> Mapper:
        return Mapper(self.network, profile, self.options, progress)

    def _mapped(self, profile: Profile, plain_weights: bool = False) -> Deployment:
        """Without the chip's steps, which are an effect of their own."""
        mapper = replace(self._mapper(profile), as_run=in_continuous_time)
        return self._stretched(
            self.calibration.deploy_with(mapper, self.real.window, plain_weights)
        )

    def _stretched(self, deployment: Deployment) -> Deployment:
        """The same weights and time scale in a longer run, so that the window's end is no fault."""
        program, wanted = deployment.program, 1 + min(self.report.window_use.max, _MOST_STRETCH)
        profile, steps, factor = program.neuron.stretched(math.ceil(wanted), program.steps)
        duration = program.latency + (factor - 1) * program.clock.window
        window = factor * deployment.window
        return deployment.changed(profile=profile, window=window, steps=steps, latency=duration)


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
        return {**makers, OVERFLOW: self._overflow}

    def _next(self, profile: Profile | None) -> Variant | None:
        if profile is None:
            return None
        mapped = self.calibration.deploy_with(self._mapper(profile), self.real.window)
        variant, self._before = Variant(mapped, self._before), mapped
        return variant

    def _stretched(self, deployment: Deployment) -> Deployment:
        return deployment
