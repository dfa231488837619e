"""One neuron's weights as a least-squares problem (after Maass 1993, Theorem 2.1).

"The neuron fires at t" reads Σ w·K(t − a) = 1, which is linear in the weights. Divided by the
slope, its residual is the timing error to first order. Times here are in windows.

Responses are stored in single precision, but summed in double. Otherwise the order of a sum, which
differs between machines, would decide how some weights are rounded.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from mapper.fitting.rounding import with_feedback
from simulator.continuous.membrane import SERIES_LIMIT, brief_propagators, propagators
from snn_base.compiled import cholesky_in_place, compiled, inner
from snn_base.values import Floats, Ints

Singles = NDArray[np.float32]

# The fit takes time cubic in the synapses; the least used ones beyond these are only rounded.
MAX_FITTED = 1024
# The share by which each weight is held to its own value, against fitting the samples' noise.
_DAMPING = 0.02
# From this many synapses on, conjugate gradients find real weights sooner than a factor does.
_MANY_SYNAPSES, _RESIDUAL, _MOST_ROUNDS = 512, 1e-3, 200


@dataclass(frozen=True)
class NeuronFit:
    """Rows are calibration samples, each divided by the neuron's slope."""

    weights: Floats  # the model's own
    heard: Ints  # the synapses whose spikes ever come in time, the most telling last
    responses: Singles  # [sample, heard synapse] K(t − a)
    goals: Floats  # [sample] the potential to reach
    deficits: Floats  # [sample] the potential lost when the current falls by 1 per window
    slopes: Floats
    reached: Floats  # [sample] the potential that the model's weights give
    order: Ints  # the fitted synapses, which are the last of those heard
    usage: Floats  # the diagonal of their Gram matrix
    damping: Floats  # what is added to that diagonal

    @cached_property
    def fitted(self) -> Singles:
        return np.ascontiguousarray(self.responses[:, -MAX_FITTED:])

    @cached_property
    def _doubles(self) -> Floats:
        return self.responses.astype(np.float64)

    def factor(self) -> Floats:
        """Its upper triangle is the Cholesky factor of the damped Gram matrix."""
        rows = self._doubles[:, -MAX_FITTED:]
        gram = rows.T @ rows
        gram[np.diag_indices_from(gram)] += self.damping
        return cholesky_in_place(gram)

    def reaching(self, wanted: Floats, factor: Floats | None) -> Floats:
        """The real weights that best give these potentials: all scaled alike, then each moved."""
        reached = self.reached
        scale = float(reached @ wanted / (reached @ reached)) if reached.any() else 1.0
        weights = scale * self.weights
        pull = _gradient(self.fitted, np.zeros(len(self.order)), scale * reached - wanted)
        weights[self.order] += (
            self._iterated(pull)
            if factor is None
            else scipy.linalg.cho_solve((factor.T, True), pull, check_finite=False)
        )
        return weights

    def _iterated(self, pull: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        def gram(move: Floats) -> Floats:
            return _gradient(self.fitted, move, np.zeros(len(self.goals))) + self.damping * move

        diagonal = self.usage + self.damping
        matrix, guess = (
            LinearOperator((len(pull), len(pull)), product, dtype=np.float64)
            for product in (gram, lambda residual: residual / diagonal)
        )
        # Every round lowers the error, so even a search that ends early improves on the model.
        return cg(matrix, pull, rtol=_RESIDUAL, maxiter=_MOST_ROUNDS, M=guess)[0]

    def real_weights(self, low: Floats, high: Floats) -> Floats:
        """The best ones within the limits. Of very many, the few beyond them are only clipped."""
        if len(self.order) >= _MANY_SYNAPSES:
            return self.reaching(self.goals, None).clip(low, high)
        best = self.reaching(self.goals, factor := self.factor())
        return self.nearest(factor, best[:, None], low[:, None], high[:, None], whole=False)[:, 0]

    def nearest(
        self, factor: Floats, wanted: Floats, low: Floats, high: Floats, whole: bool
    ) -> Floats:
        """Weights in [low, high] that act most like `wanted`; all are [synapse, candidate]."""
        chosen = np.clip(np.rint(wanted) if whole else wanted, low, high)
        low, high = (np.broadcast_to(limit, wanted.shape)[self.order] for limit in (low, high))
        real = 0 if whole else len(self.order)
        chosen[self.order] = with_feedback(factor, wanted[self.order], low, high, real)
        return chosen

    def timing_errors(self, weights: Floats, losses: Floats) -> Floats:
        """Mean squared timing error of each candidate: a Newton step with its own slope."""
        weights = weights[self.heard]
        misses = self._doubles @ weights - self.goals[:, None] - np.outer(self.deficits, losses)
        slopes = np.maximum((self.responses > 0).astype(np.float64) @ weights, 1.0)
        return np.mean(np.minimum((misses * self.slopes[:, None] / slopes) ** 2, 1.0), axis=0)


def fit_neuron(
    times: Floats, sources: Ints, delays: Floats, weights: Floats, spikes: Floats, rates: Any
) -> NeuronFit:
    """Set up the problem for a neuron that should fire at `spikes`, given its sources' `times`."""
    responses = np.empty((len(times), len(sources)), np.float32)
    per_sample, (usage, ages) = np.empty((4, len(times))), np.zeros((2, len(sources)))
    goals, deficits, slopes, reached = per_sample
    found = (responses, goals, deficits, slopes, reached, usage, ages)
    _conditions(times, (sources, delays, weights), spikes, rates, found)
    heard = np.argsort(usage, kind="stable")[np.count_nonzero(usage == 0) :]
    order, responses = heard[-MAX_FITTED:], responses.take(heard, axis=1)
    # One imagined sample per synapse, in which it fires the neuron, holds the rarely used ones.
    prior = np.maximum(weights[order], np.median(slopes)) ** -4.0
    chosen = (order, usage[order], _DAMPING * usage[order] + prior)
    return NeuronFit(weights, heard, responses, goals, deficits, slopes, reached, *chosen)


@compiled
def _gradient(rows: Singles, vector: Floats, goals: Floats) -> Floats:
    """rows.T @ (rows @ vector − goals), in one pass over rows that do not fit in the cache."""
    total = np.zeros_like(vector)
    for sample in range(len(rows)):
        row, dot = rows[sample], -goals[sample]
        for k in range(len(row)):
            dot += row[k] * vector[k]
        for k in range(len(row)):
            total[k] += row[k] * dot
    return total


@compiled
def _conditions(times: Floats, synapses: Any, spikes: Floats, rates: Any, found: Any) -> None:
    (sources, delays, weights), (responses, goals, deficits, slopes) = synapses, found[:4]
    reached, usage, ages = found[4:]
    slow, gap = min(rates[0], rates[1]), abs(rates[0] - rates[1])
    for sample in range(len(times)):
        row = responses[sample]
        slope, goal = 0.0, 0.0
        longest = _ages(spikes[sample], times[sample], sources, delays, ages)
        for k in range(len(sources)):
            weight, age = weights[k], ages[k]  # a load within the condition would stop the lanes
            slope += weight if age > 0.0 else 0.0
            goal += weight * age
        if (slow + gap) * longest < SERIES_LIMIT:
            for k in range(len(sources)):
                row[k] = brief_propagators(slow, slow + gap, ages[k])[2]
        else:
            for k in range(len(sources)):
                row[k] = propagators(slow, slow + gap, ages[k])[2] if ages[k] > 0.0 else 0.0
        # A neuron that fires within the window has at least this slope; the floor is for those
        # that are still below threshold at its end, whose goal is the potential that they reach.
        slope, potential = max(slope, 1.0), 0.0
        for k in range(len(sources)):
            row[k] *= np.float32(1.0 / slope)
            potential += row[k] * weights[k]
            usage[k] += np.float64(row[k]) * row[k]
        goals[sample], deficits[sample] = goal / slope, longest * longest / 2 / slope
        slopes[sample], reached[sample] = slope, potential


@inner
def _ages(spike: float, sent: Floats, sources: Ints, delays: Floats, ages: Floats) -> float:
    """How long before the spike each input came. Returns the longest time."""
    if sources[-1] - sources[0] == len(sources) - 1:  # a slice is read far sooner than a list
        sent = sent[sources[0] :]
        for k in range(len(sources)):
            ages[k] = max(spike - sent[k] - delays[k], 0.0)
    else:
        for k in range(len(sources)):
            ages[k] = max(spike - sent[np.uint64(sources[k])] - delays[k], 0.0)
    # No age is negative, so their bits order as they do, and that maximum takes the vector lanes.
    largest = 0
    for k in range(len(sources)):
        largest = max(largest, int(np.float64(ages[k]).view(np.int64)))
    return np.int64(largest).view(np.float64)
