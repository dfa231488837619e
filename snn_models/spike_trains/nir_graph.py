"""A NIR graph under a convention, which is one way to fill in a network's levels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snn_base.projections import latest_source, level_slices
from snn_base.values import NetworkError, Value
from snn_models.spike_trains.convention import Convention
from snn_models.spike_trains.frameworks import known_conventions
from snn_models.spike_trains.level import LeakyLevel
from snn_models.spike_trains.neurons import NeuronNode


@dataclass(frozen=True, eq=False)
class NirGraph(Value):
    n_inputs: int
    nodes: tuple[NeuronNode, ...]
    convention: Convention

    @cached_property
    def _heard(self) -> list[list[bool]]:
        """[node, other node] whether the other one hears it."""
        slices = level_slices(self.n_inputs, [node.synapses for node in self.nodes])
        if any(latest_source(node.synapses) >= slices[-1].stop for node in self.nodes):
            raise NetworkError("The network needs neurons, and synapses that start at them.")
        fan_outs = [node.synapses.fan_out(slices[-1].stop) for node in self.nodes]
        return [[bool(each[own].any()) for each in fan_outs] for own in slices[1:]]

    @cached_property
    def levels(self) -> tuple[LeakyLevel, ...]:
        names = [node.name for node in self.nodes]
        for name in (name for name, _, _ in self.convention.per_node if name not in names):
            raise NetworkError(
                f"--convention names the node {name!r}, but the graph's neuron nodes are "
                f"{', '.join(map(repr, names))}."
            )
        sizes = [node.synapses.size for node in self.nodes]
        forward, first, found = np.zeros(self.n_inputs + sum(sizes), bool), self.n_inputs, []
        for index, (node, heard) in enumerate(zip(self.nodes, self._heard, strict=True)):
            found.append(node.level(self.convention, forward, heard[index]))
            if found[-1].output != "spikes" and any(heard):
                raise NetworkError(
                    f"Neurons hear the spikes of {node.name!r}, so its output cannot be its "
                    "potential. Give --convention NODE.output=potential for a last node only."
                )
            # A `Threshold` answers within its step.
            forward[first : (first := first + sizes[index])] = node.resets
        return tuple(found)

    def rivals(self) -> Iterator[Convention]:
        """Each framework's convention, and then this one changed in one choice or in one node."""
        yield from known_conventions(self.nodes, self.convention.dt_s)
        yield from self.convention.others()
        for node, heard in zip(self.nodes, self._heard, strict=True):
            if node.threshold is not None and node.resets:
                yield from self.convention.others_at(node.name, last=not any(heard))
