"""The affine spiking network behind a recorded pass.

A neuron's spike moves and stretches with its inputs. So a shift or a common scale between two
layers leaves the network, and is undone by the decoder: the module's times are an affine function
of the network's. Such functions are expressions over the features and then the spiking neurons.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.values import Floats, Ints, NetworkError
from snn_models import Network
from snn_models.affine.signed_network import SignedNetwork
from snn_models.ends import decoder_of
from spikeport.readers.linear.expression import Expression
from spikeport.readers.linear.taps import joined
from spikeport.readers.modules.affine.pullback import Clamped, Times, TimesPullback
from spikeport.readers.modules.affine.running import Firing
from spikeport.readers.modules.operations import NotModelledError, refusal
from spikeport.readers.modules.pullback import Heard, is_direct

_ROUNDING = 1e-12
_NO_LIMIT = 1e30  # the other end of a clip that has only one
_CLAMP = (
    "which an affine spiking network can hold only as one interval for all its outputs. To limit "
    "the times that the decoder reads, use torch.minimum(times, inputs.amin(-1, keepdim=True) + "
    "horizon); to replace silence, use times.nan_to_num(posinf=T)"
)


class Levels:
    """`times` has the module's times of each layer that the result depends on."""

    def __init__(self, back: TimesPullback, firings: list[Firing], result: Heard) -> None:
        self.back, self.n_features = back, back.input.size
        self.result, self.clip = self._unclipped(result)
        self.heard: dict[Firing, Heard] = {}
        needed = {times.firing for times in self._uses(self.result)}
        for firing in reversed(firings):
            if firing in needed:
                self.heard[firing] = back.heard(firing.heard.ravel(), 0)
                needed |= {times.firing for times in self._uses(self.heard[firing])}
        self.firings = list(reversed(self.heard))
        self.width = self.n_features + sum(firing.times.shape[1] for firing in self.firings)
        self.times: dict[Firing, Expression] = {}
        self._inputs: dict[Any, int] = {}
        self._encoder: list[Expression] = []

    def network(self) -> Network:
        edges = [self._level(firing) for firing in self.firings]
        kind = SignedNetwork if any(firing.signed for firing in self.firings) else Network
        count, levels = len(self._inputs), []
        for firing, (targets, sources, *values) in zip(self.firings, edges, strict=True):
            sources = np.where(sources < 0, ~sources, sources + count)
            levels.append(kind.LEVEL.from_edges(firing.times.shape[1], targets, sources, *values))
        result = self._in_network(self.result)
        read = np.unique(result.listed.indices)
        if not len(read) or read[0] < self.n_features:
            raise NotModelledError(
                "a path from the data to the outputs that passes no spiking layer; the decoder "
                "of an affine spiking network reads only the times of spiking neurons"
            )
        weight = sparse.vstack([part.listed for part in self._encoder], format="csr")
        bias = np.concatenate([part.constant for part in self._encoder])
        encoder = decoder_of(weight[:, : self.n_features], bias)
        decoder = decoder_of(result.listed[:, read], result.constant)
        network = kind(encoder, tuple(levels), read - self.n_features + count, decoder, self.clip)
        return replace(network, horizon=self._horizon(network), last_spike=self._last_spike())

    def _uses(self, heard: Heard) -> list[Times]:
        for source, _ in heard.blocks:
            if isinstance(source, Clamped):
                limits_times = source.heard and any(
                    isinstance(one, Times) for one, _ in source.heard.blocks
                )
                why = _CLAMP if limits_times else "but the encoder must be an affine map"
                raise refusal(source.operation, why)
        return [source for source, _ in heard.blocks if isinstance(source, Times)]

    def _unclipped(self, result: Heard) -> tuple[Heard, tuple[float, float] | None]:
        """A clamp that only a scale and a shift follow is the network's clip."""
        source = result.blocks[0][0] if len(result.blocks) == 1 else None
        values = result.values.expanded()
        if not isinstance(source, Clamped) or (values.fan_in != 1).any():
            return result, None
        assert source.heard is not None
        own, scales = values.listed.indices - self.back.taps[source, 0][0], values.listed.data
        limits = np.sort(source.limits[:, own] * scales + values.constant, axis=0)
        if not np.allclose(limits, limits[:, :1], _ROUNDING, _ROUNDING):
            return result, None
        inner, latest = source.heard, float(source.limits[1].max())
        times = inner.blocks[0][0] if len(inner.blocks) == 1 and is_direct(inner) else None
        if isinstance(times, Times) and times is self.back.times(times.firing) and latest < np.inf:
            ended = self.back.times(times.firing, last_spike=latest)  # the clamp ends silence too
            neurons = inner.values.listed.indices - self.back.taps[times, 0][0]
            inner = Heard(Expression.of_neurons(self.back.block(ended, 0)[neurons]), ((ended, 0),))
        values = inner.values.take(own) * scales + Expression.of_constant(values.constant)
        low, high = limits[:, 0].clip(-_NO_LIMIT, _NO_LIMIT)
        return replace(inner, values=values), (low, high)

    def _in_network(self, heard: Heard) -> Expression:
        values = heard.values.expanded()
        values.listed.resize(len(values.constant), self.back.n_taps)
        listed, constant = sparse.csr_array((len(values.constant), self.width)), values.constant
        for source, _ in heard.blocks:
            own = (
                self.times[source.firing]
                if isinstance(source, Times)
                else self._own(0, source.size)
            )
            weights = values.listed[:, self.back.taps[source, 0]]
            listed, constant = listed + weights @ own.listed, constant + weights @ own.constant
        return Expression(constant.shape, constant, _cleaned(listed, abs(listed).max()))

    def _own(self, first: int, size: int) -> Expression:
        listed = sparse.eye_array(size, self.width, k=first, format="csr")
        return Expression((size,), np.zeros(size), listed)

    def _level(self, firing: Firing) -> tuple[Ints, Ints, Floats, Floats]:
        """Its synapses. Until the input neurons are counted, the source ~i is input neuron i."""
        heard = self._in_network(self.heard[firing])
        own, common = self._selection(firing, heard)
        spiking = np.flatnonzero(own[:, self.n_features :].count_nonzero(axis=1))
        inputs = np.setdiff1d(np.arange(len(heard.constant)), spiking)
        scale = own[spiking].data[0] if len(spiking) else 1.0
        first = heard.constant[spiking].min() if len(spiking) else 0.0
        sources, shifts = np.empty(len(heard.constant), np.int64), np.zeros(len(heard.constant))
        sources[spiking] = own[spiking].indices - self.n_features
        shifts[spiking] = heard.constant[spiking] - first
        shifts[shifts < _ROUNDING * abs(heard.constant).max()] = 0
        if len(inputs):
            encoded = Expression(inputs.shape, heard.constant[inputs] - first, own[inputs])
            sources[inputs] = ~self._input_neurons(encoded * (1 / scale))
        size, start = firing.times.shape[1], sum(len(one.constant) for one in self.times.values())
        times = self._own(self.n_features + start, size) * scale
        self.times[firing] = times + Expression((1,), np.array([first]), common)
        rows, neurons, columns = synapses = np.nonzero(firing.weight)
        targets = rows * firing.weight.shape[1] + neurons
        elements = rows * firing.weight.shape[2] + columns
        delays = (firing.delay[synapses] + shifts[elements]) / scale
        sources, span = sources[elements], self.width + len(self._inputs)
        try:
            firsts, pair = joined(targets * span + sources, delays)
        except NetworkError:
            raise NotModelledError(
                f"a neuron that {firing.name!r} hears twice with different delays; two neurons "
                "share at most one synapse"
            ) from None
        weights = np.bincount(pair, firing.weight[synapses] * scale).astype(float)
        return targets[firsts], sources[firsts], weights, delays[firsts]

    def _selection(self, firing: Firing, heard: Expression) -> tuple[Any, Any]:
        """The weights of each input alone, and those that all share, as after centring."""
        shared = heard.listed.min(axis=0).toarray().ravel()
        shared[: self.n_features] = 0
        everywhere = sparse.csr_array(np.ones((len(heard.constant), 1)))
        for common in (sparse.csr_array((1, self.width)), sparse.csr_array(shared[None])):
            own = _cleaned(heard.listed - everywhere @ common, abs(heard.listed).max())
            spiking = own[np.flatnonzero(own[:, self.n_features :].count_nonzero(axis=1))]
            scales = spiking.data
            alike = (scales > 0).all() and np.allclose(scales, scales[:1], _ROUNDING, 0)
            if spiking.nnz == spiking.shape[0] and alike:
                return own, common
        raise NotModelledError(
            f"{self._between(firing)}, which mixes spike times or scales them unequally before "
            f"{firing.name!r}. Between two spiking layers, an affine spiking network can only "
            "select times, shift them, or scale them all by one positive number"
        )

    def _between(self, firing: Firing) -> str:
        """The operations that lead from spike times to this layer."""
        found: dict[str, None] = {}
        seen, waiting = set(), [firing.heard.ravel()]
        while waiting:
            for operation, _, _ in self.back.origins(waiting.pop()):
                if operation.first not in seen and operation.name not in ("neurons", "input"):
                    seen.add(operation.first)
                    given = [one for one in operation.arguments.values() if hasattr(one, "ids")]
                    waiting += [one.ids.ravel() for one in given]
                    if given and operation.first > self._first_spikes:
                        found[str(refusal(operation, "")).rstrip(", ")] = None
        return " and ".join(reversed(found)) or "an earlier scaling or centring"

    @property
    def _first_spikes(self) -> int:
        return next(one.first for one in self.back.operations if one.name == "neurons")

    def _input_neurons(self, encoded: Expression) -> Ints:
        """Layers that hear the same function of the data share its input neuron."""
        known = len(self._inputs)
        numbers = np.array(
            [self._inputs.setdefault(key, len(self._inputs)) for key in _keys(encoded)]
        )
        self._encoder.append(encoded.take(np.flatnonzero(numbers >= known)))
        return numbers

    def _is_unchanged(self, firing: Firing) -> bool:
        return is_direct(Heard(self.times[firing], ()))

    def _horizon(self, network: Network) -> float | None:
        read = self._uses(self.result)
        inner = [times for heard in self.heard.values() for times in self._uses(heard)]
        used = set(range(network.n_inputs)) - set(network.unused_inputs)
        for operation, heard in self.back.earliest:
            if any(times.horizon for times in inner) or len({one.horizon for one in read}) > 1:
                raise refusal(operation, "as a horizon must hold for all output neurons alone")
            if not all(self._is_unchanged(times.firing) for times in read):
                raise refusal(operation, "as a horizon cannot follow shifted or scaled times")
            if set(map(self._inputs.get, _keys(self._in_network(heard)))) != used:
                raise refusal(operation, "as a horizon must count from the earliest input spike")
        return read[0].horizon

    def _last_spike(self) -> float | None:
        """The network has one for all its neurons."""
        found: dict[float | None, str] = {}
        for heard in (self.result, *self.heard.values()):
            for times in (one for one in self._uses(heard) if one.firing.signed):
                own, time = self.times[times.firing], times.last_spike
                if time is not None:
                    if (own.fan_in != 1).any():
                        raise NotModelledError(
                            f"a time for silence in {times.name!r} after centring"
                        )
                    time = float((time - own.constant[0]) / own.listed.data[0])
                found[time] = times.name
        if len(found) > 1:
            raise NotModelledError(
                f"different times for a silent neuron in {' and '.join(map(repr, found.values()))}"
                "; give every signed layer the same times.nan_to_num(posinf=T)"
            )
        return next(iter(found), None)


def _cleaned(listed: Any, largest: float) -> Any:
    """Without what rounding leaves of terms that cancel."""
    listed = listed.tocsr()
    listed.sum_duplicates()
    listed.data[abs(listed.data) < _ROUNDING * largest] = 0
    listed.eliminate_zeros()
    return listed


def _keys(values: Expression) -> list[Any]:
    """Equal for the same function, but not twice among these elements."""
    listed, seen, keys = values.listed.sorted_indices(), Counter[Any](), []
    for constant, start, stop in zip(
        values.constant, listed.indptr, listed.indptr[1:], strict=False
    ):
        columns = listed.indices[start:stop].astype(np.int64)
        seen[key := (constant, columns.tobytes(), listed.data[start:stop].tobytes())] += 1
        keys.append((key, seen[key]))
    return keys
