"""Each fault of an affine spiking network's deployment, alone."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from hardware_profiles import Profile
from hardware_profiles.neurons.continuous import ideal_profile
from mapper.affine.approximation import in_continuous_time, leak_only
from mapper.affine.mapping import AffineMapper
from mapper.deployment.deployment import Deployment
from mapper.effects import DELAYS, GRID, LEAK, MISMATCH, OVERFLOW, WEIGHTS, WINDOW, Effects, Variant
from snn_base.projections import skips_a_level

_MOST_STRETCH = 64


class AffineEffects(Effects):
    def makers(self) -> dict[str, Callable[[], Variant | None]]:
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
        ticking = self.deploy(mapper, self.real.window, plain_weights=True)
        return Variant(self._stretched(ticking), self._wired)

    def _mismatch(self) -> Variant | None:
        if not (noise := self.real.profile.noise).random:
            return None
        quiet = self.neuron.timing_only(self.steps, ticks=False)
        return Variant(self._mapped(quiet.model_copy(update={"noise": noise})), self._wired)

    def _window(self) -> Variant:
        mapper = self._mapper(ideal_profile(self.real.program.clock.window))
        return Variant(self.deploy(mapper, self.real.window))

    @cached_property
    def _wired(self) -> Deployment | None:
        """The chip's delays and relays, and no other fault; `None` if they are exact."""
        network = self.network
        delayed = any(block.delays is not None for block in network.levels)
        # A skip edge is a delay on a chip whose levels each take half a step.
        delayed |= skips_a_level(network.n_inputs, network.levels) and self.neuron.step > 0
        if not delayed or self.neuron.delay_max == math.inf:
            return None
        return self._mapped(self.neuron.timing_only(self.steps, ticks=False), plain_weights=True)

    def _mapper(self, profile: Profile) -> AffineMapper:
        return AffineMapper(self.network, profile, self.options)

    def _mapped(self, profile: Profile, plain_weights: bool = False) -> Deployment:
        """Without the chip's steps, which are an effect of their own."""
        mapper = replace(self._mapper(profile), as_run=in_continuous_time)
        return self._stretched(self.deploy(mapper, self.real.window, plain_weights))

    def _stretched(self, deployment: Deployment) -> Deployment:
        """The same weights and time scale in a longer run, so that the window's end is no fault."""
        program, wanted = deployment.program, 1 + min(self.window_use, _MOST_STRETCH)
        profile, steps, factor = program.neuron.stretched(math.ceil(wanted), program.steps)
        duration = program.latency + (factor - 1) * program.clock.window
        window = factor * deployment.window
        return deployment.changed(profile=profile, window=window, steps=steps, latency=duration)
