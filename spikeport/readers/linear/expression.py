"""A tensor of one sample, as an affine function of the neurons that exist so far."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from snn_base.convolution import Convolution
from snn_base.values import Floats, Ints


class Shared(NamedTuple):
    """Element e holds `scales[e]` times the convolution's output `places[e]`, if that is ≥ 0."""

    convolution: Convolution
    places: Ints
    scales: Floats


@dataclass(frozen=True)
class Expression:
    """Element e is constant[e] + listed[e] · neurons + its `shared` terms. Elements lie flat.

    Convolutions are kept apart for as long as possible, so that their kernels stay shared.
    """

    shape: tuple[int, ...]
    constant: Floats
    listed: Any  # a SciPy [element, neuron] array
    shared: tuple[Shared, ...] = ()

    @classmethod
    def of_neurons(cls, neurons: Ints) -> "Expression":
        parts = (np.ones(neurons.size), neurons.ravel(), np.arange(neurons.size + 1))
        return cls(neurons.shape, np.zeros(neurons.size), sparse.csr_array(parts))

    @classmethod
    def of_constant(cls, values: Any) -> "Expression":
        return cls(values.shape, values.astype(float).ravel(), sparse.csr_array((values.size, 1)))

    @property
    def elements(self) -> Ints:
        """Each element's number, in the tensor's shape. Rearranging these rearranges it."""
        return np.arange(len(self.constant)).reshape(self.shape)

    @property
    def fan_in(self) -> Ints:
        """[element] the synapses that a neuron would need to hold it."""
        counts = (np.append(term.convolution.fan_in, 0)[term.places] for term in self.shared)
        return sum(counts, np.diff(self.listed.indptr).astype(np.int64))

    def take(self, elements: Ints, fill: float = 0.0) -> "Expression":
        """The tensor made of these elements, with `fill` for −1."""
        flat = elements.ravel()
        present = flat >= 0
        listed = sparse.diags_array(1.0 * present) @ self.listed[np.maximum(flat, 0)]
        shared = tuple(
            Shared(term.convolution, np.where(present, term.places[flat], -1), term.scales[flat])
            for term in self.shared
        )
        constant = np.where(present, self.constant[flat], fill)
        return Expression(elements.shape, constant, listed.tocsr(), shared)

    def broadcast(self, shape: tuple[int, ...]) -> "Expression":
        return self if shape == self.shape else self.take(np.broadcast_to(self.elements, shape))

    def __add__(self, other: "Expression") -> "Expression":
        shape = np.broadcast_shapes(self.shape, other.shape)
        a, b = self.broadcast(shape), other.broadcast(shape)
        return Expression(
            shape, a.constant + b.constant, _sum(a.listed, b.listed), a.shared + b.shared
        )

    def __mul__(self, factors: Any) -> "Expression":
        whole = self.broadcast(np.broadcast_shapes(self.shape, np.shape(factors)))
        factors = np.broadcast_to(factors, whole.shape).astype(float).ravel()
        shared = tuple(term._replace(scales=term.scales * factors) for term in whole.shared)
        listed = (sparse.diags_array(factors) @ whole.listed).tocsr()
        return Expression(whole.shape, whole.constant * factors, listed, shared)

    def expanded(self, keep: tuple[Shared, ...] = ()) -> "Expression":
        """The same with every synapse listed, apart from the terms in `keep`."""
        listed = self.listed
        for term in (term for term in self.shared if not any(term is kept for kept in keep)):
            synapses = term.convolution.sparse
            matrix = synapses.matrix(synapses.sources.max(initial=0) + 1)[
                np.maximum(term.places, 0)
            ]
            listed = _sum(listed, sparse.diags_array(term.scales * (term.places >= 0)) @ matrix)
        listed = listed.tocsr(copy=True)
        listed.sum_duplicates()
        listed.eliminate_zeros()
        return replace(self, listed=listed, shared=keep)

    def averaged(self, windows: Ints, divisors: Any) -> "Expression":
        """Sums over the last axis of `windows`, in which −1 is padding, over the `divisors`."""
        rows = windows.reshape(-1, windows.shape[-1])
        row, place = np.nonzero(rows >= 0)
        weights = 1 / np.broadcast_to(divisors, windows.shape[:-1]).ravel()[row]
        pool = sparse.csr_array((weights, (row, rows[row, place])), (len(rows), len(self.constant)))
        return Expression(windows.shape[:-1], pool @ self.constant, pool @ self.expanded().listed)

    def convolved(self, patches: Ints, kernel: Floats) -> "Expression":
        """A [position, channel] tensor, from [position, group, tap] elements and their kernel."""
        over_elements, listed = Convolution(patches, kernel), self.expanded().listed
        constant = over_elements(np.append(self.constant, 0.0)[None])[0]
        shape, size = (len(patches), over_elements.channels), over_elements.size
        if patches.shape[:2] == (1, 1):
            convolution = _dense(over_elements, listed)
        else:
            convolution = _over_neurons(over_elements, listed)
        if convolution is None:
            return Expression(
                shape, constant, over_elements.sparse.matrix(listed.shape[0]) @ listed
            )
        term = Shared(convolution, np.arange(size), np.ones(size))
        return Expression(shape, constant, sparse.csr_array((size, 1)), (term,))


def stacked(parts: list[Expression]) -> Expression:
    """All their elements in a row. Only a single part keeps its kernels shared."""
    constant = np.concatenate([part.constant for part in parts])
    if len(parts) == 1:
        return replace(parts[0], shape=constant.shape)
    listed = [part.expanded().listed for part in parts]
    for matrix in listed:
        matrix.resize(matrix.shape[0], max(other.shape[1] for other in listed))
    return Expression(constant.shape, constant, sparse.vstack(listed, format="csr"))


def concatenated(parts: list[Expression], axis: int) -> Expression:
    """Unlike `stacked`, it keeps every kernel shared."""
    # The same tensor may be listed twice, and is then placed in both spots at once.
    spread = []
    for part in {id(part): part for part in parts}.values():
        places = [x.elements if x is part else np.full(x.shape, -1) for x in parts]
        spread.append(part.take(np.concatenate(places, axis)))
    return sum(spread[1:], spread[0])


def _sum(a: Any, b: Any) -> Any:
    shape, (a, b) = (a.shape[0], max(a.shape[1], b.shape[1])), (a.tocsr(), b.tocsr())
    a, b = (sparse.csr_array((m.data, m.indices, m.indptr), shape) for m in (a, b))
    return a + b


def _dense(over_elements: Convolution, listed: Any) -> Convolution | None:
    taps, sources = over_elements.sources[0, 0], np.unique(listed.indices)
    if not len(sources):
        return None
    weights = listed[taps[taps >= 0]][:, sources].T @ over_elements.weights[0, taps >= 0]
    return Convolution(sources[None, None], weights[None])


def _over_neurons(over_elements: Convolution, listed: Any) -> Convolution | None:
    """The convolution of the neurons behind the elements, if all positions weigh them alike."""
    counts = np.append(np.diff(listed.indptr), 0)  # the last is for the padding
    if not counts.any():
        return None
    held = np.arange(counts.max()) < counts[:, None]
    sources, scales = np.full(held.shape, -1, np.int32), np.zeros(held.shape)
    sources[held], scales[held] = listed.indices, listed.data
    layout = (*over_elements.sources.shape[:2], -1)
    patches = sources[over_elements.sources].reshape(layout)
    factors = scales[over_elements.sources].reshape(layout)
    common = np.take_along_axis(factors, (patches >= 0).argmax(axis=0)[None], axis=0)
    if ((patches >= 0) & (np.abs(factors - common) > 1e-12 * np.abs(common))).any():
        return None
    weights = np.repeat(over_elements.weights, held.shape[1], axis=1)
    return _merged(patches, weights * common[0, :, :, None])


def _merged(patches: Ints, weights: Floats) -> Convolution:
    """Taps that read the same neuron wherever the kernel lies become one."""
    columns = np.ascontiguousarray(patches.reshape(-1, patches.shape[2]).T)
    firsts: dict[bytes, int] = {}
    alike = [firsts.setdefault(column.tobytes(), tap) for tap, column in enumerate(columns)]
    taps, places = np.unique(alike, return_inverse=True)
    sums = np.zeros((len(weights), len(taps), weights.shape[2]))
    np.add.at(sums.swapaxes(0, 1), places, weights.swapaxes(0, 1))
    return Convolution(patches[:, :, taps], sums)
