"""NeuroBench's metrics of a spike-train network, from the model's own activity."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.rows import Sums
from snn_base.sequences import Constant, Sequences
from snn_base.values import Floats, Mask
from snn_models.spike_trains.network import over_steps
from snn_models.spike_trains.written import WrittenLayer
from spikeport.results.records.neurobench import NeuroBench

_ROUNDING = 1e-9  # nine ninths of a spike, as an average pool gives them, are one spike


class NeuroBenchSums(Sums):
    ADDED = ("samples", "activations", "active", "acs", "macs", "products")

    def __init__(self) -> None:
        self.samples = self.activations = self.active = self.products = 0
        self.acs = self.macs = 0.0

    def add(self, network: Any, x: Any, activity: Any, before: Any = None) -> None:
        """`before` is the input and the activity of the piece that this one goes on from."""
        if (written := getattr(network, "written", None)) is None:
            return
        self.samples, steps = self.samples + len(x) * (before is None), int(x.lengths.sum())
        for level, node in enumerate(network.nodes):
            if not node.firing.never:
                self.activations += steps * node.synapses.size
                self.active += _firings(network, x, activity, level)
        levels, known = [x, *activity], 0
        if before is not None:  # delayed layers still hear its end
            known = min(
                max(max(each.delays, default=0) for each in written.layers), before[0].steps
            )
            levels = [_after(*pair, known) for pair in zip(before, levels, strict=True)]
        for layer in written.layers:
            self._add_layer(layer, network, levels, known)

    def _add_layer(
        self, layer: WrittenLayer, network: Any, activity: list[Sequences], known: int
    ) -> None:
        """The first `known` steps were counted before."""
        x, heard = activity[0], list(_heard(layer, network.level_slices, activity))
        # How often each row of the input is computed.
        runs: Any = (np.arange(x.steps) < x.lengths[:, None]).ravel()
        runs[:known] = False
        if all(isinstance(level, Constant) and not delay for level, _, delay in heard):
            heard = [(level.once, *rest) for level, *rest in heard]
            runs = np.ones(len(x), int) if layer.once else x.lengths
        elif layer.once:
            heard = [(_pooled(level, layer.once), *rest) for level, *rest in heard]
            runs = np.ones(len(x), int)
        period = len(runs) if network.carry_over else x.steps
        terms = [_delayed(_product(one.matrix, by), delay, period) for one, by, delay in heard]
        values = reduce(add, terms or [sparse.csr_array((len(runs), len(layer.constant)))])
        operations, graded = _operations(layer, values)
        self.acs += operations @ (runs * ~graded)
        self.macs += operations @ (runs * graded)
        self.products += layer.products * int(runs.sum())

    def result(self, network: Any) -> NeuroBench:
        if not self.samples:
            return NeuroBench()
        written = network.written
        zeros = round(written.zero_weights / written.weights, 4) if written.weights else None
        return NeuroBench(
            footprint=written.footprint_bytes,
            connection_sparsity=zeros,
            activation_sparsity=1 - self.active / self.activations if self.activations else None,
            effective_acs=self.acs / self.samples if written.layers else None,
            effective_macs=self.macs / self.samples if written.layers else None,
            dense_operations=self.products / self.samples if written.layers else None,
        )


def _after(before: Sequences, level: Sequences, steps: int) -> Sequences:
    parts = [before.between(before.steps - steps, before.steps).matrix, level.matrix]
    return Sequences(sparse.vstack(parts, format="csr"), steps + level.steps)


def _firings(network: Any, x: Sequences, activity: Sequence[Sequences], level: int) -> int:
    """A neuron whose potential is read fires too, though nothing hears it."""
    if (node := network.nodes[level]).spiking:
        return int(np.count_nonzero(activity[level].matrix.data))
    above = np.greater_equal if node.firing.at_threshold else np.greater
    fired = above(network.potentials(x, activity, level), node.threshold)
    return int(fired[np.arange(x.steps) < x.lengths[:, None]].sum())


def _heard(layer: WrittenLayer, slices: Sequence[slice], activity: Sequence[Sequences]) -> Any:
    """Each level that the layer reads, with the [neuron, element] weights and their delay."""
    for reads, delay in zip(layer.reads, layer.delays, strict=True):
        matrix = reads.matrix(slices[-1].stop).T.tocsr()
        for neurons, level in zip(slices, activity, strict=True):
            if (own := matrix[neurons]).nnz:
                yield level, own, delay


def _pooled(level: Sequences, readout: str) -> Sequences:
    return Sequences.from_dense(over_steps(level, readout)[:, None])


def _product(values: Any, matrix: Any) -> Any:
    """Most layers take a level's spikes as they are, which needs no arithmetic."""
    one_each = (np.diff(matrix.indptr) == 1).all() and np.bincount(matrix.indices).max() == 1
    if not (one_each and (matrix.data == 1).all()):
        return values @ matrix
    parts = values.data, matrix.indices[values.indices], values.indptr
    return sparse.csr_array(parts, (values.shape[0], matrix.shape[1]))


def _delayed(values: Any, delay: int, period: int) -> Any:
    if not delay:
        return values
    late = np.flatnonzero(np.arange(count := values.shape[0]) % period >= delay)
    return sparse.csr_array((np.ones(len(late)), (late, late - delay)), (count, count)) @ values


def _operations(layer: WrittenLayer, values: Any) -> tuple[Floats, Mask]:
    """For each row, the products without a 0, and whether an input is other than 0, 1 or −1."""

    def by_row(data: Any, per_element: Floats) -> Floats:
        return sparse.csr_array((data, values.indices, values.indptr), values.shape) @ per_element

    ones, fan_out = np.ones(values.shape[1]), layer.fan_out
    if not layer.constant.any() and (values.data == 1).all():
        return values @ fan_out, np.zeros(values.shape[0], bool)
    # Rows begin with the constant alone, and each entry replaces one of its elements.
    idle, idle_graded = _kinds(layer.constant)
    present, graded = _kinds(values.data + layer.constant[values.indices])
    operations = idle @ fan_out + by_row(present - idle[values.indices], fan_out)
    return operations, idle_graded.sum() + by_row(graded - idle_graded[values.indices], ones) > 0


def _kinds(values: Floats) -> tuple[Any, Any]:
    """1 where a value is not 0, and 1 where it is not 1 or −1 either."""
    present = values != 0
    return present.view(np.int8), (present & (abs(abs(values) - 1) > _ROUNDING)).view(np.int8)
