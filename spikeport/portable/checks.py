"""The checks behind every answer. They need only the samples and the chip's spikes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .errors import listed

# Values whose range is this many times wider, or ten times that narrower, than in calibration.
_RANGE_FACTOR = 3
_FEWEST_FOR_A_RANGE = 20
IMAGE_FEATURES = 64  # from here on, a feature may well stay near 0 in all samples of a class
# Clipped features matter once they move a typical neuron by this share of its range.
_MUCH_CLIPPED = 0.25
MANY_CLIPPED, _MANY_LATE = 0.05, 0.001  # shares of the features or neurons
_NONE = np.zeros(0, int)
_ROUNDING, _LAST_PULSE = 1e-9, 1e-4  # windows
_OVERFLOW_REMEDIES = ("Map with fewer --steps", "validate --explain shows what that costs")

# Each doubt about a sample's answer, and what follows "N of the M samples" in its warning.
WARNINGS = {
    "empty": (
        "have no input spike, so they all get the same outputs. Check "
        "that their spikes were recorded."
    ),
    "unusual": (
        "lie far outside the values that calibration saw{where}. Check the unit, the scale and "
        "the order of the features, or calibrate on samples like these."
    ),
    "clipped": (
        "have features or activations past the ranges that calibration found, which are clipped. "
        "Calibrate on more samples, or on samples more like these."
    ),
    "late": (
        "have neurons that missed their window, which disturbs the next level. Calibrate on more "
        "samples, or use fewer --steps."
    ),
    "silent": (
        "have output neurons that stayed silent, and the decoder read the window's end for them. "
        "Map again with a longer --window, or calibrate on samples like these."
    ),
    "repeated": "have neurons that fired repeated spikes, which make later levels early.",
    "overflowed": "made a register overflow before its neuron fired. {remedy}.",
    "uncleared": (
        "began in a stream while neurons still held a trace of an earlier sample, which may change "
        "their answers. Calibrate on more samples, or map without --stream."
    ),
    "tied": "have a tie between their best outputs; the lowest class number wins a tie.",
}


class Expected(NamedTuple):
    """What a deployment was calibrated for. An empty array switches its check off.

    Neurons count from the first spiking one.
    """

    rule: Any  # by which outputs become labels; `None` in regression
    spike_times: bool = False  # the features are spike times
    shifted: bool = False  # and only their distance from the sample's first matters
    rates: bool = False  # the features are each input's mean over the steps
    names: Any = _NONE  # of the features
    input_range: Any = _NONE  # the least and the largest value, and their usual span
    feature_ranges: Any = _NONE  # the same three for each feature
    # [3, feature] the least and largest value that is sent, and the effect of a unit beyond them
    held_ranges: Any = _NONE
    clippable: Any = _NONE  # neurons that fire before their window when they are clipped
    clippable_below: Any = _NONE  # those that fire at its very end when they are
    most_clipped: float = 0.0  # of both, in a sample like the calibration's
    punctual: Any = _NONE  # hidden neurons that must fire within their window
    needed: Any = _NONE  # output neurons that must
    single: Any = _NONE  # neurons that must not fire twice


def values_of(rows: Any, shifted: bool) -> Any:
    """What the ranges are taken over: the features, or spike times since the sample's first."""
    if not shifted:
        return rows
    first = rows.min(axis=1, keepdims=True)
    return rows - np.where(first < np.inf, first, 0)


class Checks:
    """Gathers doubts a chunk at a time. A sample may come again, on another chip instance."""

    def __init__(self, expected: Expected) -> None:
        self.expected, self.samples, self.runs = expected, 0, 0
        self.marked: dict[str, list[Any]] = {warning: [] for warning in WARNINGS}
        self.low: Any = np.inf  # [feature], once there are samples
        self.high: Any = -np.inf
        self.clipped_features = self.clipped_neurons = 0

    def add_samples(self, numbers: Any, rows: Any) -> None:
        """`numbers` are what the data calls its [sample, feature] `rows`."""
        expected, values = self.expected, values_of(rows, self.expected.shifted)
        heard = values < np.inf if expected.spike_times else True
        self.samples += len(rows)
        least, most = values.min(axis=0), values.max(axis=0, where=heard, initial=-np.inf)
        self.low, self.high = np.minimum(self.low, least), np.maximum(self.high, most)
        if expected.spike_times:
            self._mark("empty", numbers, (values == np.inf).all(axis=1))
        if expected.rates:
            self._mark("empty", numbers, ~rows.any(axis=1))
        for ranges in (expected.input_range, expected.feature_ranges):
            if len(ranges) and _far_outside(np.array([self.low, self.high]), ranges).any():
                self._mark("unusual", numbers, _far_outside(values, ranges).any(axis=1))
        if len(held := expected.held_ranges):
            passed = np.flatnonzero((least < held[0]) | (most > held[1]))
            rows, (low, high, effect) = rows[:, passed], held[:, passed]
            excess = np.abs(rows - rows.clip(low, high))
            self.clipped_features += int((excess > 1e-6 * (high - low)).sum())
            self._mark("clipped", numbers, excess @ effect > _MUCH_CLIPPED)

    def add_spikes(
        self, numbers: Any, times_of: Any, counts: Any, overflows: Any = 0, extremes: Any = None
    ) -> None:
        """`times_of(neurons)` are in windows from the start of each one's own, and `inf` past its
        end. They take time to work out, so they are asked for only where a check needs them, and
        where the `extremes` do not already pass it. Those are a row of each neuron's latest time
        and, if any are `clippable`, one of its earliest."""

        def failing(neurons: Any, fails: Any) -> Any:
            if len(neurons) and extremes is not None:
                neurons = neurons[fails(extremes).any(axis=0)[neurons]]
            if not len(neurons):
                return np.zeros(len(numbers), int)
            return np.count_nonzero(fails(times_of(neurons)), axis=1)

        expected = self.expected
        self.runs += len(numbers)
        clipped = failing(expected.clippable, lambda times: times < -_ROUNDING)
        clipped += failing(expected.clippable_below, lambda times: times > 1 - _LAST_PULSE)
        self.clipped_neurons += clipped.sum()
        self._mark("clipped", numbers, clipped > expected.most_clipped)
        late = failing(expected.punctual, np.isinf)
        self._mark("late", numbers, late > _MANY_LATE * counts.shape[1])
        self._mark("silent", numbers, failing(expected.needed, np.isinf) > 0)
        if counts.max(initial=0) > 1:
            self._mark("repeated", numbers, (counts > 1)[:, expected.single].any(axis=1))
        self._mark("overflowed", numbers, np.broadcast_to(overflows, len(numbers)) > 0)

    def add_outputs(self, numbers: Any, outputs: Any) -> None:
        if rule := self.expected.rule:
            self._mark("tied", numbers, rule.tied(outputs))

    def _mark(self, warning: str, numbers: Any, affected: Any) -> None:
        if affected.any():
            self.marked[warning].append(numbers[affected])

    def __iadd__(self, other: "Checks") -> "Checks":
        self.low, self.high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        for name in ("samples", "runs", "clipped_features", "clipped_neurons"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for warning, parts in other.marked.items():
            self.marked[warning] += parts
        return self

    def doubts(self, numbers: Any) -> Any:
        """[sample] its doubts, with spaces between them; empty if there is none."""
        found = np.full(len(numbers), "")
        for warning, parts in self.marked.items():
            if parts:
                word = np.where(np.isin(numbers, np.concatenate(parts)), f"{warning} ", "")
                found = np.char.add(found, word)
        return np.char.strip(found)

    def warnings(self, noun: str = "samples") -> Iterator[str]:
        on_range = self.on_the_range()
        yield from on_range
        for warning, parts in self.marked.items():
            if parts and not (warning == "unusual" and on_range):
                numbers = np.unique(np.concatenate(parts))
                remedy = _OVERFLOW_REMEDIES[bool(self.expected.rates)]
                text = WARNINGS[warning].format(where=self._unusual_features(), remedy=remedy)
                yield f"{len(numbers):,} of the {self.samples:,} {noun} ({listed(numbers)}) {text}"
        if not self.marked["clipped"]:
            yield from self._on_frequent_clipping()
        if not on_range:
            yield from self._on_narrow_features()

    def on_the_range(self) -> list[str]:
        """Of all features together."""
        if not len(ranges := self.expected.input_range):
            return []
        low, high = np.min(self.low), np.max(self.high)
        narrower = self._has_a_range and 10 * _RANGE_FACTOR * (high - low) < ranges[2]
        if not (narrower or _far_outside(np.array([low, high]), ranges).any()):
            return []
        if self.expected.shifted:
            return [
                f"The inputs range from each sample's first spike to at most {high:.3g} later, but "
                f"calibration saw up to {ranges[1] - ranges[0]:.3g}. Give the spike times in the "
                "unit that they had in training."
            ]
        if self.expected.rates:
            return [
                f"The inputs' means per step range from {low:.3g} to {high:.3g}, but calibration "
                f"saw {ranges[0]:.3g} to {ranges[1]:.3g}. Check their scale, and the unit of time."
            ]
        return [
            f"The inputs range from {low:.3g} to {high:.3g}, but calibration saw {ranges[0]:.3g} "
            f"to {ranges[1]:.3g}. Scale them as in training; pixels are divided by 255."
        ]

    @property
    def _has_a_range(self) -> bool:
        return self.samples - sum(map(len, self.marked["empty"])) >= _FEWEST_FOR_A_RANGE

    def _unusual_features(self) -> str:
        if not len(ranges := self.expected.feature_ranges):
            return ""
        far = _far_outside(np.array([self.low, self.high]), ranges).any(axis=0)
        return f", in the feature(s) {self._named(far)}" if far.any() else ""

    def _on_narrow_features(self) -> Iterator[str]:
        ranges, span = self.expected.feature_ranges, self.high - self.low
        if len(ranges) and ranges.shape[1] < IMAGE_FEATURES and self._has_a_range:
            narrow = (span > 0) & (10 * _RANGE_FACTOR * span < ranges[2])
            if narrow.any():
                yield (
                    f"The feature(s) {self._named(narrow)} vary far less than in calibration. "
                    "Check their unit, and the order of the features."
                )

    def _on_frequent_clipping(self) -> Iterator[str]:
        """Too little to mark any one sample, but in too many to be chance."""
        neurons = len(np.union1d(self.expected.clippable, self.expected.clippable_below))
        for noun, count, among in (
            ("features", self.clipped_features / self.samples, np.size(self.low)),
            ("activations", self.clipped_neurons / max(self.runs, 1), neurons),
        ):
            if count > MANY_CLIPPED * among:
                yield (
                    f"{count:.3g} of the {among:,} {noun} per sample lie outside the values that "
                    "calibration saw, and are clipped. Calibrate on samples more like these."
                )
                return

    def _named(self, features: Any) -> str:
        names = self.expected.names
        return listed(names[features] if len(names) else np.flatnonzero(features))


def _far_outside(values: Any, ranges: Any) -> Any:
    """A feature that hardly ever varied in calibration, such as a rare flag, has no range."""
    low, high, usual_span = ranges
    margin = (_RANGE_FACTOR - 1) * (high - low)
    far = (values < low - margin) | (values > high + margin)
    return far & np.isfinite(values) & (usual_span > 0)
