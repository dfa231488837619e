"""Samples for a spike-train network: each is a sequence of steps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.carry import pieces
from snn_base.rows import sequences_per_chunk
from snn_base.sequences import Constant, Sequences
from snn_base.values import Ints
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.portable.rows import MAX_VALUE, with_steps

MAX_STEPS = 10_000_000
_MAX_SAMPLE_STEPS = 1 << 27  # each takes a few bytes, even in silence


@dataclass(frozen=True, eq=False)
class SequenceSamples(Samples):
    """`x` is [sample, step, *input], as an array or as `Sequences`. Its rows are `Sequences`."""

    carry_over: bool = False
    by_steps: bool = False  # every step has outputs, and targets
    ends: Ints | None = None  # [row of `x`] the sample's own steps, if not those of `x`
    open_ended: bool = False  # they end with their last events, for want of a stated length

    @property
    def lengths(self) -> Ints:
        """[sample] its steps."""
        return np.full(len(self), self.x.shape[1]) if self.ends is None else self.ends[self.indices]

    @property
    def steps(self) -> int:
        """Of the longest."""
        return int(self.lengths.max())

    @property
    def shared_steps(self) -> int | None:
        """The length of all samples of the split, if they have the same."""
        return None if self.ends is not None and np.ptp(self.ends) else self.steps

    def first_steps(self, count: int) -> "SequenceSamples":
        """Without targets."""
        x = self.x.lasting(count) if isinstance(self.x, Sequences) else self.x[:, :count]
        ends = None if self.ends is None else np.minimum(self.ends, count)
        return replace(self, x=x, y=None, ends=ends)

    def settled(self, usual_steps: int | None) -> "SequenceSamples":
        """Open-ended samples last as long as those of calibration, or longer if events go on."""
        found = self
        if self.open_ended and self.ends is not None and usual_steps:
            check_steps(self.name, len(self.x), usual_steps, "Give fewer samples, or --duration.")
            found = replace(self, ends=np.maximum(self.ends, usual_steps))
        if (self.carry_over or self.by_steps) and found.shared_steps is None:
            flag = "--carry-over" if self.carry_over else "--readout steps"
            raise InputError(
                f"The samples of {self.name} have {found.lengths.min():,} to {found.steps:,} "
                f"steps, but {flag} needs one length. Give events a --duration, or join the "
                "samples into one."
            )
        if self.open_ended and not usual_steps and found.shared_steps is None:
            unstated = (
                f"The samples of {self.name} state no length, so each ran up to its own last "
                f"event, for {found.lengths.min():,} to {found.steps:,} steps. If the network was "
                "trained on samples of one length, give it with --duration."
            )
            return replace(found, warnings=(*found.warnings, unstated))
        return found

    @property
    def n_features(self) -> int:
        return math.prod(self.x.shape[2:])

    @property
    def answers_shape(self) -> tuple[int, ...]:
        return (self.steps,) if self.by_steps else ()

    @property
    def target_shape(self) -> tuple[int, ...]:
        if not self.by_steps or self.y is None:
            return (-1,)
        if self.y.shape[1:2] != (self.steps,):
            raise InputError(
                f"{self.name}: y has shape {self.y.shape}, but --readout steps scores each of the "
                f"{self.steps:,} steps. Give values as [samples, steps, outputs] or labels as "
                "[samples, steps], or choose a --readout that gives one answer per sample."
            )
        return self.steps, -1

    def chunk_size(self, network: Any, neurons: int = 0) -> int:
        if self.by_steps and not self.carry_over and len(pieces(self.steps)) > 1:
            return 1
        return len(self) if self.carry_over else sequences_per_chunk(network, self.steps, neurons)

    def chunks(self, size: int) -> Iterator[tuple[slice, Any]]:
        """`size` is for the longest samples, so a chunk of shorter ones holds more."""
        lengths, start = self.lengths, 0
        budget, shortest = size * int(lengths.max()), int(lengths.min())
        while start < len(lengths):
            longest = np.maximum.accumulate(lengths[start : start + budget // shortest])
            count = int(np.sum(longest * np.arange(1, len(longest) + 1) <= budget))
            yield (part := slice(start, start + count)), self.rows(part)
            start += count

    def rows(self, part: slice | Ints = slice(None)) -> Any:
        rows = self._stored(indices := self.indices_of(part))
        return rows if self.ends is None else rows.lasting(self.ends[indices])

    def _stored(self, indices: Ints) -> Sequences:
        if isinstance(self.x, Sequences):
            return self.x[indices]
        # Only the values that are not 0 become doubles.
        stored = self.x[indices[0], None] if len(indices) == 1 else self.x[indices]
        rows = Sequences.from_dense(stored)
        if not abs(rows.matrix.data).max(initial=0) <= MAX_VALUE:
            self._checked(stored.astype(float), indices, "feature")
        return rows if self.divisor == 1 else Sequences(rows.matrix / self.divisor, rows.steps)

    __getitem__ = rows

    def for_features(self, count: int) -> Samples:
        with_steps(self.name, (*self.x.shape[:2], self.n_features), (count,))
        return self


class ConstantSamples(SequenceSamples):
    """`x` holds one step of each sample, which is shown until that sample `ends`."""

    def rows(self, part: slice | Ints = slice(None)) -> Any:
        assert self.ends is not None
        return Constant(self._stored(self.indices_of(part)), int(self.ends[0]))

    __getitem__ = rows


def by_step(samples: Samples, network: Any, layout: str | None = None) -> SequenceSamples:
    """With each step's inputs in the order of `network`."""
    x, guess, shown = samples.x, None, network.constant_steps
    if not isinstance(x, Sequences):
        x = x.reshape(with_steps(samples.name, x.shape, network.input_shape, shown))
        check_steps(samples.name, len(x), x.shape[1], "Cut it into shorter samples, or fewer.")
        frames, guess = network.in_layout(x.reshape(-1, *x.shape[2:]), layout)
        x = frames.reshape(*x.shape[:2], *frames.shape[1:])
    parts = vars(samples) | {"x": x, "carry_over": network.carry_over}
    parts["by_steps"] = network.readout == "steps"
    if shown:
        parts["ends"] = np.full(len(x), shown)
    found = (ConstantSamples if shown else SequenceSamples)(**parts)
    return replace(found, warnings=(*found.warnings, guess)) if guess else found


def check_steps(name: str, samples: int, steps: float, way_out: str) -> None:
    if steps > MAX_STEPS or samples * steps > _MAX_SAMPLE_STEPS:
        raise InputError(
            f"{name} has {samples:,} sample(s) of {steps:,.0f} steps; the limits are "
            f"{MAX_STEPS:,} steps per sample, and {_MAX_SAMPLE_STEPS:,} in all. {way_out}"
        )


def with_axes_checked(samples: Samples, usual_steps: float | None) -> Samples:
    """Without labels, only other samples of the same model show which axis counts the steps."""
    count, steps = samples.x.shape[:2]
    if (
        samples.y is not None
        or isinstance(samples, ConstantSamples)
        or isinstance(samples.x, Sequences)
        or not count == usual_steps != steps
    ):
        return samples
    warning = (
        f"{samples.name} was read as {count:,} samples of {steps:,} steps, but calibration had "
        f"{count:,} steps. If its steps come first, save x.swapaxes(0, 1)."
    )
    return replace(samples, warnings=(*samples.warnings, warning))
