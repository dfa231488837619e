"""The network on the event-driven neuron of jaxsnn, one level after another."""

from functools import cache
from typing import Any

import jax  # type: ignore[import-not-found]
import numpy as np
from host import N_INPUTS, p
from jaxsnn.event.modules import LIF, Linear, Source  # type: ignore[import-not-found]
from jaxsnn.event.modules.lif import LIFParameters  # type: ignore[import-not-found]
from jaxsnn.event.topology import Topology  # type: ignore[import-not-found]
from jaxsnn.event.types import Spike  # type: ignore[import-not-found]

jax.config.update("jax_enable_x64", True)
DEEP_RESET = -1e6  # in thresholds; it stands in for the refractory time, which jaxsnn lacks


@cache
def neuron(heard: int) -> Any:
    """A layer of one neuron, in which time counts membrane time constants.

    A larger layer handles one spike at a time, so it could lose one of two that coincide.
    """
    own = {"tau_mem": 1.0, "tau_syn": p.tau_syn / p.tau_mem}
    parameters = LIFParameters(v_leak=0.0, v_th=1.0, v_reset=DEEP_RESET, **own)
    topology = Topology(t_max=p.duration / p.tau_mem)
    cell = LIF(size=1, n_steps=heard + 2, params=parameters)
    topology.add({"heard": Source(heard), "weights": Linear(mean=0.0, std=0.0), "cell": cell})
    topology.connect([("heard", "weights"), ("weights", "cell")])
    _, apply = topology.done()

    def events(spikes: Any, weights: Any) -> tuple[Any, Any]:
        found = apply({"heard": spikes}, {"weights": weights[:, None]})["cell"]
        return found.time, found.internal

    return jax.jit(events)


def simulate(inputs: Any, slopes: Any) -> tuple[Any, Any]:
    """`slopes` is [neuron, spiking neuron], in thresholds a step."""
    times, counts = inputs, []
    for level in range(1, p.levels[-1] + 1):
        order = np.argsort(times, axis=1)
        due = np.take_along_axis(times, order, axis=1) / p.tau_mem
        zeros = np.zeros(due.shape)
        spikes = Spike(due, order, zeros, zeros.astype(int), np.isfinite(due))
        heard = times.shape[1]
        for weights in p.tau_mem * slopes[:heard, p.levels[N_INPUTS:] == level].T:
            at, own = map(np.asarray, neuron(heard)(spikes, weights))
            times = np.column_stack([times, p.tau_mem * np.where(own, at, np.inf).min(axis=1)])
            counts.append(own.sum(axis=1))
    return times[:, N_INPUTS:], np.column_stack(counts)
