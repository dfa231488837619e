"""What each synapse has added to a neuron's potential when it should fire, and sums over that.

A wide neuron hears only a small share of its inputs in time, so these loops visit only those.
Indices are unsigned, which spares Numba its test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.continuous.membrane import SERIES_LIMIT, brief_propagators
from snn_base.compiled import compiled, inner
from snn_base.values import Floats, Ints

Singles = NDArray[np.float32]
_VECTOR = 16  # loops over a multiple of this many numbers need no slow remainder


class Columns(NamedTuple):
    """Column k of a [sample, column] matrix has the entries `starts[k]:starts[k + 1]`."""

    starts: NDArray[np.uint64]
    samples: NDArray[np.uint32]
    values: Any


def in_time(sent: Floats, latest: Floats) -> Columns:
    """Those of the [sample, source] times that come before their sample's `latest`."""
    early = np.ascontiguousarray((sent < latest[:, None]).T)
    sources, samples = early.nonzero()
    starts = np.append(0, early.sum(axis=1).cumsum())
    return Columns(starts.astype(np.uint64), samples.astype(np.uint32), sent[samples, sources])


@compiled
def list_ages(sent: Columns, sources: Ints, delays: Floats, spikes: Floats, ages: Columns) -> None:
    """For each synapse, the samples in which its input comes before the spike, and by how much."""
    count = np.uint64(0)
    for k in range(len(sources)):
        delay = delays[k]
        for entry in range(sent.starts[sources[k]], sent.starts[sources[k] + 1]):
            sample = sent.samples[entry]
            age = spikes[sample] - sent.values[entry] - delay
            ages.samples[count], ages.values[count] = sample, age
            count += np.uint64(age > 0.0)
        ages.starts[k + 1] = count


@compiled
def add_ramps(ages: Columns, weights: Floats, sums: Floats) -> None:
    """[sample] the slope and the potential without leak, and the age of the first input."""
    for k in range(len(weights)):
        weight = weights[k]
        for entry in range(ages.starts[k], ages.starts[k + 1]):
            sample, age = ages.samples[entry], ages.values[entry]
            sums[sample, 0] += weight
            sums[sample, 1] += weight * age
            sums[sample, 2] = max(sums[sample, 2], age)


def leaky_responses(ages: Floats, rates: tuple[float, float], oldest: float) -> Singles:
    """K(age). The series holds for a short time, so that is doubled until it is the age."""
    if not max(rates):
        return ages.astype(np.float32)
    doublings = int(np.ceil(np.log2(max(max(rates) * oldest / SERIES_LIMIT, 1))))
    found = np.empty(len(ages), np.float32)
    _doubled(ages, float(rates[0]), float(rates[1]), doublings, np.empty((3, 512)), found)
    return found


@compiled
def _doubled(
    ages: Floats, rate_mem: float, rate_syn: float, doublings: int, work: Floats, found: Singles
) -> None:
    keep_v, keep_i, gain, share = work[0], work[1], work[2], 1.0 / (1 << doublings)
    for first in range(0, len(ages), len(gain)):
        part, into = ages[first : first + len(gain)], found[first:]
        for k in range(len(part)):
            keep_v[k], keep_i[k], gain[k] = brief_propagators(rate_mem, rate_syn, part[k] * share)
        for _ in range(doublings):
            for k in range(len(part)):
                gain[k] *= keep_v[k] + keep_i[k]
                keep_v[k] *= keep_v[k]
                keep_i[k] *= keep_i[k]
        for k in range(len(part)):
            into[k] = gain[k]


@compiled
def scale_rows(
    responses: Columns, factors: Singles, weights: Floats, reached: Floats, usage: Floats
) -> None:
    """Also sums each sample's potential under the `weights`, and each synapse's squares."""
    for k in range(len(weights)):
        weight, squares = weights[k], 0.0
        for entry in range(responses.starts[k], responses.starts[k + 1]):
            sample = responses.samples[entry]
            responses.values[entry] = value = responses.values[entry] * factors[sample]
            reached[sample] += value * weight
            squares += np.float64(value) * value
        usage[k] = squares


@compiled
def fill_rows(columns: Columns, order: Ints, rows: Singles) -> None:
    for place in range(len(order)):
        for entry in range(columns.starts[order[place]], columns.starts[order[place] + 1]):
            rows[columns.samples[entry], place] = columns.values[entry]


@compiled
def column_products(columns: Columns, order: Ints, vector: Floats, products: Floats) -> None:
    for place in range(len(order)):
        total = 0.0
        for entry in range(columns.starts[order[place]], columns.starts[order[place] + 1]):
            total += columns.values[entry] * vector[columns.samples[entry]]
        products[place] = total


@compiled
def add_gram(columns: Columns, order: Ints, rows: Singles, gram: Floats) -> None:
    """The upper triangle of rows.T @ rows. The fullest columns come last, where it is narrow."""
    size, one = len(order), np.uint64(1)
    for place in range(size):
        first = np.uint64(max(place - (place - size) % _VECTOR, 0))
        start, stop = columns.starts[order[place]], columns.starts[order[place] + 1]
        for entry in range(start, stop, np.uint64(4)):  # four at a time, for fewer stores
            s0, r0 = _entry(columns, entry, stop)
            s1, r1 = _entry(columns, entry + one, stop)
            s2, r2 = _entry(columns, entry + one + one, stop)
            s3, r3 = _entry(columns, entry + one + one + one, stop)
            for k in range(first, np.uint64(size)):
                pair = r0 * rows[s0, k] + r1 * rows[s1, k]
                gram[place, k] += pair + r2 * rows[s2, k] + r3 * rows[s3, k]


@inner
def _entry(columns: Columns, entry: Any, stop: Any) -> tuple[Any, Any]:
    """Its sample and value. Past the column's end, the value is 0."""
    held = min(entry, stop - np.uint64(1))
    return columns.samples[held], np.float64(columns.values[held]) * (entry < stop)


def mean_timing_errors(rows: Singles, weights: Floats, losses: Floats, per_sample: Any) -> Floats:
    """Of each candidate in the [synapse, candidate] `weights`."""
    count, spare = weights.shape[1], -weights.shape[1] % (_VECTOR // 2)
    padded = np.zeros((len(weights) + 1, count + spare))  # the last row stands for no synapse
    padded[:-1, :count] = weights
    work, heard = np.zeros((4, count + spare)), np.empty(len(weights) + 4, np.uint32)
    work[3, :count] = losses
    _add_timing_errors(rows, padded, per_sample, heard, work)
    return work[2, :count] / len(rows)


@compiled
def _add_timing_errors(
    rows: Singles, weights: Floats, per_sample: Any, heard: Any, work: Floats
) -> None:
    goals, deficits, own_slopes = per_sample
    misses, slopes, errors, losses = work[0], work[1], work[2], work[3]
    for sample in range(len(rows)):
        row, count = rows[sample], np.uint64(0)
        for k in range(len(row)):
            heard[count] = k
            count += np.uint64(row[k] > 0)
        for k in range(count, count + np.uint64(4)):
            heard[k] = len(row)
        for c in range(len(errors)):
            misses[c], slopes[c] = -goals[sample] - deficits[sample] * losses[c], 0.0
        last = np.uint32(len(row) - 1)
        for k in range(0, np.int64(count), 4):
            k0, k1, k2, k3 = heard[k], heard[k + 1], heard[k + 2], heard[k + 3]
            r0, r1 = np.float64(row[k0]), np.float64(row[min(k1, last)])
            r2, r3 = np.float64(row[min(k2, last)]), np.float64(row[min(k3, last)])
            for c in range(len(errors)):
                w0, w1, w2, w3 = weights[k0, c], weights[k1, c], weights[k2, c], weights[k3, c]
                misses[c] += r0 * w0 + r1 * w1 + r2 * w2 + r3 * w3
                slopes[c] += w0 + w1 + w2 + w3
        for c in range(len(errors)):
            late = misses[c] * own_slopes[sample] / max(slopes[c], 1.0)
            errors[c] += min(late * late, 1.0)
