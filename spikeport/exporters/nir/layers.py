"""The layers of a chip without a clock as a NIR graph: pools, whole weights and IF neurons."""

import math
from itertools import pairwise
from typing import Any

import nir
import numpy as np

from mapper import Deployment
from mapper.spike_trains.division import chip_offset
from snn_base.values import Floats, Ints
from snn_models.spike_trains.geometry import Geometry
from spikeport.exporters.draft import CannotHoldError, Draft
from spikeport.exporters.nir.spike_trains import one_reset

READER = "sinabs"


def layers_graph(draft: Draft, reader: str | None) -> Any:
    deployment, program = draft.deployment, draft.deployment.program
    coding: Any = deployment.coding
    network, numbers = coding.network, _numbers(deployment)
    _check_reader(draft, reader, reset := one_reset(program))
    nodes = {"input": nir.Input(np.array(numbers[0].shape))}
    for level, node in enumerate(network.nodes[coding.first_level : coding.stop_level], start=1):
        heard, own = numbers[level - 1 : level + 1]
        kernel = _kernel(program.projections[level - 1].sparse, node.geometry, heard, own)
        linear = _linear(kernel.astype(np.float32), node.geometry, heard.ndim, own.ndim)
        nodes |= {f"{name}{level}": each for name, each in linear.items()}
        thresholds = program.thresholds[own].astype(np.float32)
        nodes[f"level{level}"] = nir.IF(r=np.ones_like(thresholds), v_threshold=thresholds)
    nodes["output"] = nir.Output(np.array(numbers[-1].shape))
    graph = nir.NIRGraph(nodes=nodes, edges=list(pairwise(nodes)))
    graph.metadata = {"dt": network.dt_s, "reset": reset}
    # What the run of a reader needs to find our neurons in the graph's.
    places = np.concatenate([each.ravel() for each in numbers]).argsort()
    draft.extra_parameters |= {"graph_places": places, "graph_input": numbers[0].shape}
    draft.extra_parameters["graph_floors"] = floors = _floors(deployment)
    _describe(draft, reader, floors)
    return graph


def _check_reader(draft: Draft, reader: str | None, reset: str) -> None:
    if reader not in (None, READER):
        raise CannotHoldError(
            f"The layers of {draft.deployment.profile.name} are written only for --reader {READER}."
        )
    if reader and reset != "subtract":
        raise CannotHoldError(f"{draft.target} cannot import a neuron that resets to zero.")


def _numbers(deployment: Deployment) -> list[Ints]:
    """The chip's numbers of each level's neurons, the inputs first, in the shape of its node."""
    coding: Any = deployment.coding
    network, first = coding.network, coding.first_level
    offset, nodes = chip_offset(network, deployment.levels_on_chip), network.nodes
    orders = [np.arange(network.n_inputs), *(node.order for node in nodes)]
    shapes = [nodes[first].geometry.source]
    for node in nodes[first : coding.stop_level]:
        sides = node.geometry.sides
        shapes.append((len(node.order) // math.prod(sides), *sides))
    found = [
        (orders[k] + network.level_slices[k].start - offset).reshape(shape)
        for k, shape in enumerate(shapes, start=first)
    ]
    # NIR cannot unflatten, so a level is flat only if dense layers alone make it and follow it.
    dense = [found[0][0].size == 1]
    dense += [_is_dense(node.geometry) for node in nodes[first : coding.stop_level]]
    return [each.ravel() if all(dense[k:]) else each for k, each in enumerate(found)]


def _floors(deployment: Deployment) -> list[int]:
    """Where each level's potential stops, which NIR cannot say."""
    program = deployment.program
    return [
        int(-program.thresholds[own.start] if population.floor is None else population.floor[0])
        for population, own in zip(program.populations, program.level_slices[1:], strict=True)
    ]


def _is_dense(shape: Geometry) -> bool:
    return shape.kernel == shape.pooled and not any(shape.padding)


def _kernel(synapses: Any, shape: Geometry, heard: Ints, own: Ints) -> Floats:
    """[channel, source's channel, row, column] from the listed synapses, which all share it."""
    source = np.unravel_index(heard.ravel().argsort()[synapses.sources - heard.min()], shape.source)
    target = np.unravel_index(own.ravel().argsort()[synapses.targets], (len(own), *shape.sides))
    axes = zip(source[1:], target[1:], shape.pool, shape.stride, shape.padding, strict=True)
    taps = [at // pool - place * stride + padding for at, place, pool, stride, padding in axes]
    kernel = np.zeros((len(own), shape.source[0], *shape.kernel))
    kernel[target[0], source[0], *taps] = synapses.weights
    return kernel


def _linear(kernel: Any, shape: Geometry, heard_axes: int, own_axes: int) -> dict[str, Any]:
    nodes, bias = {}, np.zeros(len(kernel), np.float32)
    if shape.pool != (1, 1):
        nodes["pool"] = nir.SumPool2d(np.array(shape.pool), np.array(shape.pool), np.zeros(2, int))
    if own_axes > 1:
        sizes = (shape.stride, shape.padding, (1, 1))
        return nodes | {"weights": nir.Conv2d(shape.pooled, kernel, *sizes, 1, bias)}
    if heard_axes > 1:
        nodes["flat"] = nir.Flatten(np.array([shape.source[0], *shape.pooled]), 0)
    return nodes | {"weights": nir.Affine(kernel.reshape(len(kernel), -1), bias)}


def _describe(draft: Draft, reader: str | None, floors: list[int]) -> None:
    draft.changed = bool(reader)
    draft.differences.append(
        "The graph has the chip's whole weights and thresholds. A simulator adds up the events of "
        f"each step, where {draft.deployment.profile.name} takes them one at a time, so it gives "
        "other spikes."
    )
    draft.steps += [
        "Load model.nir with `sinabs.nir.from_nir`. Give each layer its one threshold as a single "
        "number, and its floor, which NIR cannot hold, as `min_v_mem`: in the layers' order, "
        f"{', '.join(map(str, floors))}. Build the `DynapcnnNetwork` with `discretize=False`, "
        "since all are whole already.",
        "The graph holds only the levels that the chip runs. The host runs the others, and the "
        "readout with its factor, as trains.py does.",
    ]
