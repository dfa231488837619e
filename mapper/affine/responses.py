"""What each synapse has added to a neuron's potential when it should fire, and sums over that.

A wide neuron hears only a small share of its inputs in time, so these loops visit only those.
Indices are unsigned, which spares Numba its test for negative ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simulator.continuous.membrane import SERIES_LIMIT, brief_propagators
from snn_base.compiled import aligned, compiled, inner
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


def mean_timing_errors(
    columns: Columns, heard: Ints, weights: Floats, losses: Floats, per_sample: Any
) -> Floats:
    """Of each candidate in the [synapse, candidate] `weights`."""
    count, spare = weights.shape[1], -weights.shape[1] % (_VECTOR // 2)
    width, samples = count + spare, len(per_sample[0])
    padded = aligned((len(heard) + 1) * width, np.float64).reshape(-1, width)
    padded[:] = 0.0  # the first row stands for no synapse
    padded[1:, :count] = weights[heard]
    work = aligned(4 * width, np.float64).reshape(4, width)
    work[:] = 0.0
    work[3, :count] = losses
    room = len(columns.values) + 3 * samples
    starts = np.zeros(samples + 2, np.uint64)
    rows = Columns(starts, np.zeros(room, np.uint32), np.zeros(room, np.float32))
    _transpose(columns, heard, rows)
    _add_timing_errors(rows, padded, per_sample, work)
    return work[2, :count] / samples


@compiled
def _transpose(columns: Columns, heard: Ints, rows: Columns) -> None:
    """Each sample's `heard` synapses, counted from 1. Zeros pad them, so that a sample's
    entries begin at the first multiple of 4 from its start."""
    starts, ends, one = rows.starts, rows.starts[2:], np.uint64(1)
    for entry in range(columns.starts[-1]):
        ends[columns.samples[entry]] += one
    for k in range(2, len(starts)):
        starts[k] = starts[k - 1] + ((starts[k] + np.uint64(3)) & ~np.uint64(3))
    free = starts[1:]  # each sample's next place, which ends as the end of its entries
    for place in range(len(heard)):
        for entry in range(columns.starts[heard[place]], columns.starts[heard[place] + 1]):
            sample, value = columns.samples[entry], columns.values[entry]
            if value > 0:
                at = free[sample]
                rows.samples[at], rows.values[at], free[sample] = place + 1, value, at + one


@compiled
def _add_timing_errors(rows: Columns, weights: Floats, per_sample: Any, work: Floats) -> None:
    goals, deficits, own_slopes = per_sample
    misses, slopes, errors, losses = work[0], work[1], work[2], work[3]
    heard, values = rows.samples, rows.values
    for sample in range(len(goals)):
        for c in range(len(errors)):
            misses[c], slopes[c] = -goals[sample] - deficits[sample] * losses[c], 0.0
        first = (np.int64(rows.starts[sample]) + 3) // 4 * 4
        for k in range(first, np.int64(rows.starts[sample + 1]), 4):
            k0, k1, k2, k3 = heard[k], heard[k + 1], heard[k + 2], heard[k + 3]
            r0, r1 = np.float64(values[k]), np.float64(values[k + 1])
            r2, r3 = np.float64(values[k + 2]), np.float64(values[k + 3])
            for c in range(len(errors)):
                w0, w1, w2, w3 = weights[k0, c], weights[k1, c], weights[k2, c], weights[k3, c]
                misses[c] += r0 * w0 + r1 * w1 + r2 * w2 + r3 * w3
                slopes[c] += w0 + w1 + w2 + w3
        for c in range(len(errors)):
            late = misses[c] * own_slopes[sample] / max(slopes[c], 1.0)
            errors[c] += min(late * late, 1.0)
