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

from mapper.affine import responses as sums
from mapper.affine.responses import Columns, Singles
from mapper.fitting.rounding import with_feedback
from snn_base.compiled import cholesky_in_place, compiled
from snn_base.values import Floats, Ints

# The fit takes time cubic in the synapses; the least used ones beyond these are only rounded.
MAX_FITTED = 1024
# The share by which each weight is held to its own value, against fitting the samples' noise.
_DAMPING = 0.02
# From this many synapses on, conjugate gradients find real weights sooner than a factor does.
_MANY_SYNAPSES, _RESIDUAL, _MOST_ROUNDS = 512, 1e-3, 200
# If more of the responses than this share are not 0, BLAS finds their Gram matrix sooner.
_DENSE_FILL = 0.4


@dataclass(frozen=True)
class NeuronFit:
    """Rows are calibration samples, each divided by the neuron's slope."""

    weights: Floats  # the model's own
    heard: Ints  # the synapses whose spikes ever come in time, the most telling last
    columns: Columns  # [sample, synapse] K(t − a)
    goals: Floats  # [sample] the potential to reach
    deficits: Floats  # [sample] the potential lost when the current falls by 1 per window
    slopes: Floats
    reached: Floats  # [sample] the potential that the model's weights give
    order: Ints  # the fitted synapses, which are the last of those heard
    usage: Floats  # the diagonal of their Gram matrix
    damping: Floats  # what is added to that diagonal

    @cached_property
    def responses(self) -> Singles:
        """[sample, heard synapse]"""
        rows = np.zeros((len(self.goals), len(self.heard)), np.float32)
        sums.fill_rows(self.columns, self.heard, rows)
        return rows

    @cached_property
    def fitted(self) -> Singles:
        return np.ascontiguousarray(self.responses[:, -MAX_FITTED:])

    def factor(self) -> Floats:
        """Its upper triangle is the Cholesky factor of the damped Gram matrix."""
        if len(self.columns.values) > _DENSE_FILL * self.responses.size:
            rows = self.fitted.astype(np.float64)
            gram = rows.T @ rows
        else:
            gram = np.zeros((len(self.order), len(self.order)))
            sums.add_gram(self.columns, self.order, self.fitted, gram)
        gram[np.diag_indices_from(gram)] += self.damping
        return cholesky_in_place(gram)

    def reaching(self, wanted: Floats, factor: Floats | None) -> Floats:
        """The real weights that best give these potentials: all scaled alike, then each moved."""
        reached = self.reached
        scale = float(reached @ wanted / (reached @ reached)) if reached.any() else 1.0
        weights, pull = scale * self.weights, np.empty(len(self.order))
        sums.column_products(self.columns, self.order, wanted - scale * reached, pull)
        weights[self.order] += (
            self._iterated(pull)
            if factor is None
            else scipy.linalg.cho_solve((factor.T, True), pull, check_finite=False)
        )
        return weights

    def _iterated(self, pull: Floats) -> Floats:
        from scipy.sparse.linalg import LinearOperator, cg

        def gram(move: Floats) -> Floats:
            return _gram_product(self.fitted, move) + self.damping * move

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
        per_sample = (self.goals, self.deficits, self.slopes)
        return sums.mean_timing_errors(self.columns, self.heard, weights, losses, per_sample)


def fit_neuron(
    sent: Columns, sources: Ints, delays: Floats, weights: Floats, spikes: Floats, rates: Any
) -> NeuronFit:
    """Set up the problem for a neuron that should fire at `spikes`, given what its sources sent."""
    most = int((sent.starts[sources + 1] - sent.starts[sources]).sum())
    ages = Columns(np.zeros(len(sources) + 1, np.uint64), np.empty(most, np.uint32), np.empty(most))
    sums.list_ages(sent, sources, delays, spikes, ages)
    sums.add_ramps(ages, weights, ramps := np.zeros((len(spikes), 3)))
    # A neuron that fires within the window has at least this slope; the floor is for those
    # that are still below threshold at its end, whose goal is the potential that they reach.
    slopes, oldest = np.maximum(ramps[:, 0], 1.0), ramps[:, 2]
    goals, deficits = ramps[:, 1] / slopes, oldest * oldest / 2 / slopes
    responses = sums.leaky_responses(ages.values[: ages.starts[-1]], rates, oldest.max())
    columns = ages._replace(values=responses)
    reached, usage = np.zeros(len(spikes)), np.empty(len(sources))
    sums.scale_rows(columns, (1 / slopes).astype(np.float32), weights, reached, usage)
    heard = np.argsort(usage, kind="stable")[np.count_nonzero(usage == 0) :]
    order = heard[-MAX_FITTED:]
    # One imagined sample per synapse, in which it fires the neuron, holds the rarely used ones.
    prior = np.maximum(weights[order], np.median(slopes)) ** -4.0
    chosen = (order, usage[order], _DAMPING * usage[order] + prior)
    return NeuronFit(weights, heard, columns, goals, deficits, slopes, reached, *chosen)


@compiled
def _gram_product(rows: Singles, vector: Floats) -> Floats:
    """rows.T @ rows @ vector, in one pass over rows that do not fit in the cache."""
    total = np.zeros_like(vector)
    for sample in range(len(rows)):
        row, dot = rows[sample], 0.0
        for k in range(len(row)):
            dot += row[k] * vector[k]
        for k in range(len(row)):
            total[k] += row[k] * dot
    return total
