"""The causes of error on a chip without a clock."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mapper.effects import BURSTS, ORDER, RESET, THRESHOLDS, WEIGHTS, Variant
from mapper.spike_trains.clockless import CALIBRATED, Chain
from mapper.spike_trains.division import chip_offset
from mapper.spike_trains.effects import TrainsEffects
from mapper.spike_trains.wiring import bundled
from snn_models.spike_trains.network import SpikeTrainNetwork

_RESET = {"reset_delay": False, "second_reset": False, "fires": ">="}


class ClocklessEffects(TrainsEffects):
    def _of_the_chip(self) -> dict[str, Callable[[], Variant | None]]:
        makers = {ORDER: self._order, RESET: self._reset, BURSTS: self._bursts}
        return makers | {WEIGHTS: self._rounding, THRESHOLDS: self._thresholds}

    def _in_steps(self, projections: Any, thresholds: Any, populations: Any) -> SpikeTrainNetwork:
        """With these weights, thresholds and floors and the chip's reset, but step by step."""
        model = self._under(spikes_per_step=None, **_RESET)
        nodes, on_chip = list(model.nodes), self.real.levels_on_chip
        offset = chip_offset(model, on_chip)
        given = zip(on_chip, projections, thresholds, populations, strict=True)
        for index, synapses, threshold, population in given:
            moved = bundled(
                replace(part, sources=np.where(part.sources < 0, -1, part.sources + offset))
                for part in synapses.parts
            )
            floor = -threshold if population.floor is None else population.floor + 0 * threshold
            own = {"synapses": moved, "threshold": threshold, "floor": floor}
            nodes[index] = replace(nodes[index], **own, current_gain=1, potential_gain=1)
        return replace(model, nodes=tuple(nodes), decoder=self.real.host.decoder)

    @cached_property
    def _as_mapped(self) -> SpikeTrainNetwork:
        program = self.real.program
        thresholds = [program.thresholds[own] for own in program.level_slices[1:]]
        return self._in_steps(program.projections, thresholds, program.populations)

    @cached_property
    def _as_imported(self) -> SpikeTrainNetwork:
        levels = Chain(self.network, self.real.levels_on_chip, self.neuron).levels()  # type: ignore[arg-type]
        parts = ((each.synapses, each.thresholds, each.population) for each in levels)
        return replace(self._in_steps(*zip(*parts, strict=True)), decoder=self.network.decoder)

    def _order(self) -> Variant:
        return Variant(self.real, self._as_mapped)

    def _reset(self) -> Variant | None:
        return self._if_other(self._under(**_RESET))

    def _bursts(self) -> Variant | None:
        nodes = (self.network.nodes[index] for index in self.real.levels_on_chip)
        limited = any(node.spikes_per_step and node.reset != "zero" for node in nodes)
        return Variant(self._under(spikes_per_step=None)) if limited else None

    def _rounding(self) -> Variant:
        return Variant(self._as_imported, self._under(spikes_per_step=None, **_RESET))

    def _thresholds(self) -> Variant | None:
        changed = CALIBRATED in self.real.known_source.passes
        return Variant(self._as_mapped, self._as_imported) if changed else None

    def advice(self, harmful: list[str]) -> str | None:
        found = super().advice([effect for effect in harmful if effect != THRESHOLDS])
        if found and harmful[0] == THRESHOLDS:
            return "The mapper moved the thresholds on purpose, to keep the outputs. " + (
                found.replace("The largest effect", "The largest other effect")
            )
        return found

    @cached_property
    def _lessons(self) -> dict[str, str]:
        largest = self.real.profile.weights.largest
        return {
            ORDER: (
                "keep weights small beside the threshold, and penalise synaptic events, so that "
                "few events of opposite sign meet in a step"
            ),
            RESET: "reset once, in the step of the spike",
            BURSTS: "let a neuron fire any number of times per step",
            WEIGHTS: f"round each layer's weights to whole numbers up to ±{largest}",
        }
