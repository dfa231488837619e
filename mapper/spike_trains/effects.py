"""Each way in which a chip differs from a spike-train network, given to the model alone.

No fit makes up for it there, so its effect is what training for the chip would remove.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import starmap
from typing import Any, cast

import numpy as np

from hardware_profiles import neuron_of
from hardware_profiles.schema import Register
from mapper.deployment.deployment import Deployment
from mapper.effects import (
    BIAS,
    BURSTS,
    DECAYS,
    DELAY,
    OVERFLOW,
    POOLS,
    RESET,
    WEIGHTS,
    Effects,
    Variant,
)
from mapper.spike_trains.differences import firing_lesson
from mapper.spike_trains.levels import imported_factor, overlap, scaled, steady_bias
from mapper.spike_trains.pools import approximated
from mapper.spike_trains.wiring import ChipWiring
from snn_base.projections import Projection
from snn_base.values import Floats
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.network import SpikeTrainNetwork

_MOST_LISTED = 8
_POOLS_LESSON = "max-pool only single spikes, after the neurons, or use average pools"
_AT_ONCE = {"reset_delay": False, "second_reset": False, "floor": -np.inf, "start": 0}


class TrainsEffects(Effects):
    network: SpikeTrainNetwork
    overlapping = True

    def __init__(self, deployment: Deployment, *others: Any) -> None:
        super().__init__(deployment, *others)
        self.model, self.network = self.network, cast(Any, deployment.coding).network

    def makers(self) -> dict[str, Callable[[], Variant | None]]:
        """Where max-pools are approximated, every other effect is measured on top of that."""
        makers = self._of_the_chip()
        if not approximated(self.model, self.network):
            return makers

        def on_top(make: Callable[[], Variant | None]) -> Variant | None:
            found = make()
            return found and replace(found, reference=found.reference or self.network)

        others = {name: partial(on_top, make) for name, make in makers.items()}
        return {POOLS: partial(Variant, self.network), **others}

    def _of_the_chip(self) -> dict[str, Callable[[], Variant | None]]:
        makers = {RESET: self._reset, BURSTS: self._bursts, DECAYS: self._decays, BIAS: self._bias}
        makers |= {WEIGHTS: self._rounding, DELAY: self._delay, OVERFLOW: self._overflow}
        # Real weights mean that the chip is the model itself.
        return makers if self.real.profile.weights.bits else dict.fromkeys(makers, lambda: None)

    @cached_property
    def _rule(self) -> Any:
        return self.real.profile.stepped

    @cached_property
    def _populations(self) -> dict[int, Any]:
        return dict(zip(self.real.levels_on_chip, self.real.program.populations, strict=True))

    @cached_property
    def _most_spikes(self) -> int:
        """Per step. A saturating potential may hold fewer thresholds than the chip allows."""
        settings = self.real.program.settings
        held = self._rule.potential.largest // settings.thresholds
        return int(np.minimum(settings.spikes_per_step, held).max())

    def _each(self, change: Callable[[LeakyLevel], dict[str, Any]]) -> SpikeTrainNetwork:
        """With these changes on the chip, but where a potential is read beside the spikes."""

        def changed(index: int, node: LeakyLevel) -> LeakyLevel:
            kept: Any = {"spikes_per_step": node.spikes_per_step} if node.no_reset else {}
            changes = node.output == "spikes" and index in self._populations
            return replace(node, **change(node) | kept) if changes else node

        return replace(self.network, nodes=tuple(starmap(changed, enumerate(self.network.nodes))))

    def _under(self, **rules: Any) -> SpikeTrainNetwork:
        return self._each(lambda _: rules)

    def _if_other(self, model: SpikeTrainNetwork) -> Variant | None:
        return None if model.nodes == self.network.nodes else Variant(model)

    def _reset(self) -> Variant | None:
        allowed = self.neuron.resets

        def change(node: LeakyLevel) -> dict[str, Any]:
            return _AT_ONCE | {"reset": node.reset if node.reset in allowed else allowed[0]}

        return self._if_other(self._each(change))

    def _bursts(self) -> Variant | None:
        """Only a neuron that subtracts can fire twice in a step."""
        program, nodes = self.real.program, [self.network.nodes[k] for k in self._populations]
        if self._most_spikes <= 1:
            bursts = any(node.bursts for node in nodes)
            return Variant(self._under(spikes_per_step=1)) if bursts else None
        most = np.pad(program.settings.spikes_per_step, (program.n_inputs, 0))
        on_chip = zip(nodes, program.level_slices[1:], strict=True)
        if all(node.bursts or most[own].max() <= 1 for node, own in on_chip):
            if program.uses_readouts and nodes[-1].bursts:  # which fire once all the same
                return Variant(self.real, self.real.changed(uses_readouts=False))
            return None

        def firing(most: int) -> SpikeTrainNetwork:
            rules = _AT_ONCE | {"reset": "subtract", "spikes_per_step": most}
            return self._each(lambda node: {} if node.bursts else rules)

        return Variant(firing(self._most_spikes), firing(1))

    def _with_neurons(self, change: Callable[[LeakyLevel, Any], Any]) -> Variant | None:
        nodes, changed = list(self.network.nodes), False
        for index, chip in self._populations.items():
            values = change(model := nodes[index], chip)
            changed |= not all(np.allclose(new, getattr(model, key)) for key, new in values.items())
            nodes[index] = replace(model, **values)
        return Variant(replace(self.network, nodes=tuple(nodes))) if changed else None

    def _decays(self) -> Variant | None:
        def change(model: LeakyLevel, chip: Any) -> dict[str, Floats]:
            wanted, found = ((each.current_decay, each.potential_decay) for each in (model, chip))
            if self.options.plain and (importer := self.real.profile.importer):
                gain = cast(Any, self.neuron).arrival_gain(*found)
                factor = (gain * imported_factor(model, importer)).clip(1e-12)
            else:
                factor = overlap(wanted, found, self.steps)
            kept = found[0] / wanted[0].clip(1e-12) / factor  # the bias settles where it did
            values = {"current_decay": found[0], "potential_decay": found[1]}
            values |= {"input_bias": model.input_bias * kept, "cycle_bias": model.cycle_bias * kept}
            return values | {"current_gain": model.current_gain * factor}

        return self._with_neurons(change)

    def _bias(self) -> Variant | None:
        def change(model: LeakyLevel, chip: Any) -> dict[str, Floats]:
            none, steady = np.zeros_like(model.bias), steady_bias(model, self.steps)
            return {"input_bias": none, "cycle_bias": none, "bias": steady * chip.bias.any()}

        return self._with_neurons(change)

    def _with_synapses(self, change: Callable[[int, Projection], Projection]) -> Variant:
        nodes = list(self.network.nodes)
        for index in self._populations:
            nodes[index] = replace(nodes[index], synapses=change(index, nodes[index].synapses))
        return Variant(replace(self.network, nodes=tuple(nodes)))

    def _rounding(self) -> Variant:
        """Each neuron's largest weight becomes the whole number that it is on the chip."""
        program, importer = self.real.program, self.real.profile.importer
        truncated = self.options.plain and importer and importer.rounding == "truncate"

        def change(index: int, level: Projection) -> Projection:
            k = index - self.real.levels_on_chip.start
            whole = program.projections[k].largest() / program.weight_units[k]
            factors = (whole + 0.5 * bool(truncated)).clip(0.49) / level.largest().clip(1e-30)
            rounded = scaled(
                level, factors, self.network.n_total, np.trunc if truncated else np.rint
            )
            return scaled(rounded, 1 / factors, self.network.n_total)

        return self._with_synapses(change)

    def _delay(self) -> Variant | None:
        wiring = ChipWiring(self.network, self.real.levels_on_chip, self._rule)
        missed = {index for index in self._populations if any(wiring.missed_steps(index))}

        def change(index: int, level: Projection) -> Projection:
            if index not in missed:
                return level
            listed = level.sparse
            delays = listed.all_delays + wiring.timing_errors(index, listed)
            # No spike of a model can come early, so the other forward ones come later.
            forward = listed.sources < self.network.level_slices[index + 1].start
            return replace(listed, delays=delays - delays.min(initial=0) * forward)

        return self._with_synapses(change) if missed else None

    def _overflow(self) -> Variant | None:
        real = self._with_short_decays()
        program, rule = real.program, real.profile.stepped
        assert rule is not None
        shares = np.unique([program.settings.current_decay, program.settings.potential_decay])
        shares = np.union1d(shares, program.settings.input_loss)
        bits = min(48, 52 - max(share.as_integer_ratio()[0] for share in shares).bit_length())
        if rule.float_bits or bits < (widest := max(rule.current.bits, rule.potential.bits)):
            return None
        wide, most = Register(bits=max(bits, widest), overflow="saturate"), self._most_spikes
        keys: dict[str, Any] = {"current": wide, "potential": wide, "input_sum": None}
        keys |= {"spikes_per_step": 1} if most == 1 else {}
        profile = program.profile.model_copy(update={"stepped": rule.model_copy(update=keys)})
        populations = [
            replace(each, spikes_per_step=np.minimum(each.spikes_per_step, 1))
            if most == 1
            else each
            for each in program.populations
        ]
        return Variant(real, real.changed(profile=profile, populations=populations))

    def _with_short_decays(self) -> Deployment:
        """Decays of 32 bits would leave the engine no room for wider registers."""
        if not self._rule.exp_series:
            return self.real
        rule = self._rule.model_copy(update={"exp_series": None})
        neuron = neuron_of(profile := self.real.profile.model_copy(update={"stepped": rule}))
        populations = [
            replace(each, current_decay=neuron.nearest("current_decay", each.current_decay))
            for each in self.real.program.populations
        ]
        return self.real.changed(profile=profile, populations=populations)

    def advice(self, harmful: list[str]) -> str | None:
        if not harmful:
            return None
        first = " Leave out --plain, so that the mapper makes up for what it can."
        lessons = (_POOLS_LESSON if each == POOLS else self._lessons[each] for each in harmful)
        steps = "; ".join(dict.fromkeys(lessons))
        return (
            f"The largest effect is that of the {harmful[0]}.{first if self.options.plain else ''} "
            f"So that {self.real.profile.name} keeps the network, train it as follows, the "
            f"most important first: {steps}."
        )

    @cached_property
    def _lessons(self) -> dict[str, str]:
        program, rule = self.real.program, self._rule
        reset = {"zero": "to zero", "subtract": "by subtraction"}[
            program.populations[0].reset or ""
        ]
        decays = [
            f"{name} that lose {_span(np.asarray(values))} of their value per step"
            for name, values in zip(("currents", "potentials"), program.settings, strict=False)
        ]
        # Thresholds that hold back further spikes are the cause of the overflows, not the cure.
        pinned = self._most_spikes == 1 < program.settings.spikes_per_step.max()
        held = f"{rule.potential.largest / program.settings.thresholds.min():.3g} thresholds"
        largest = self.real.profile.weights.largest
        return {
            RESET: f"reset {reset} in the step of the spike, with no floor under the potential",
            BURSTS: firing_lesson(program),
            DECAYS: f"use {' and '.join(decays)}",
            BIAS: "use no biases",
            WEIGHTS: (
                f"round each neuron's weights to whole numbers up to ±{largest} in the forward "
                "pass, or add noise of that size to them"
            ),
            DELAY: (
                f"keep cycles within one level, skip no level, and delay by {rule.delay_max} "
                "steps at most"
            ),
            OVERFLOW: (
                firing_lesson(program) if pinned else f"clamp currents and potentials to ±{held}"
            ),
        }


def _span(values: Floats) -> str:
    """Few values are listed, since a coarse chip has none between them."""
    if len(distinct := np.unique(values)) <= _MOST_LISTED:
        return " or ".join(dict.fromkeys(f"{value:.4g}" for value in distinct))
    return f"{distinct[0]:.4g} to {distinct[-1]:.4g}"
