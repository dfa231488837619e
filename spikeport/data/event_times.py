"""Where each sample of a list of events begins and ends, and the step of each event.

No sample's steps depend on another sample. The others can only have the whole list refused.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.errors import InputError

# Samples that begin this many steps, and ten of their lengths, after time 0 have a running clock.
_FAR_STEPS = 1000
# With fewer events or samples than these, samples may follow one another by chance.
_TELLING_EVENTS, _TELLING_SAMPLES = 32, 10
_SLIGHT_STEPS = 0.05
_SUMMED_ERROR = 1e-12  # the share by which arithmetic in double precision may have moved a time


@dataclass(frozen=True, eq=False)
class EventTimes:
    name: str
    time: Any  # [event] in the data's own unit and type, which keep its precision
    sample: Ints  # [event]
    count: int
    per_step: float  # of the data's units

    def steps(self, origin: str | None, start: Any, stated: Floats | None) -> Floats:
        """[event] Its step, which is negative before the `start` that the data give its sample.

        `stated` are the samples' lengths in steps, if they are known.
        """
        if origin in ("first-event", "tonic"):
            return self._since(self._first)
        if origin is None and start is not None:
            return self._since(start)
        steps = self._since(np.zeros(self.count, self.time.dtype))
        fits = stated is not None and (steps < stated[self.sample]).all()
        if origin is None and not fits and self._has_a_running_clock(stated):
            raise InputError(
                f"The clock of {self.name} seems to run on outside its samples: one has its first "
                f"event in step {self._first[self.sample].max() / self.per_step:,.0f}. Say where "
                "samples begin. Add an array or a column named start, with each sample's start "
                "in the unit of the times, or give --time-origin first-event (at the sample's "
                "first event), tonic (as Tonic's ToFrame does) or zero (at time 0)."
            )
        return steps

    def last(self, values: Any) -> Any:
        """[sample] the largest of its events' `values`, or 0."""
        found = np.zeros(self.count, values.dtype)
        np.maximum.at(found, self.sample, values)
        return found

    @cached_property
    def _first(self) -> Any:
        first = self.last(self.time)
        np.minimum.at(first, self.sample, self.time)
        return first

    def _since(self, start: Any) -> Floats:
        """A time that misses the edge of a step only by its own precision lies on that edge."""
        time, begin = self.time, start[self.sample]
        if time.dtype.kind != "f" and start.dtype.kind != "f":
            # Doubles would round the nanoseconds of a calendar clock.
            passed = (time.astype(np.int64) - begin.astype(np.int64)).astype(float)
        else:
            passed = time.astype(float) - begin
        blur = np.maximum(_spacing(time), _spacing(start)[self.sample]) / self.per_step
        if 1.5 * blur.max(initial=0) >= 0.5:
            raise InputError(
                f"{self.name} has times up to {time.max():g} as {time.dtype}, which is too coarse "
                "to tell one step from the next. Save the original times as whole microseconds."
            )
        return _rounded(passed / self.per_step, np.maximum(blur, self._former_blur), np.floor)

    @cached_property
    def _former_blur(self) -> Any:
        """In steps, for samples whose times were singles before they were stored as doubles."""
        if self.time.dtype != np.float64:
            return 0.0
        with np.errstate(over="ignore"):
            single = self.time.astype(np.float32)
        exact = np.ones(self.count, bool)
        exact[self.sample[single != self.time]] = False
        if not exact.any():
            return 0.0
        exact &= np.bincount(self.sample, np.rint(single) != single, self.count) > 0
        blur = np.spacing(single) / self.per_step
        return np.where(exact[self.sample] & (blur < _SLIGHT_STEPS), blur, 0)

    def _has_a_running_clock(self, stated: Floats | None) -> bool:
        heard = np.flatnonzero(np.bincount(self.sample, minlength=self.count))
        if not len(heard):
            return False
        starts, ends = (each[heard] / self.per_step for each in (self._first, self.last(self.time)))
        spans, order = ends - starts, np.argsort(starts)
        missed = stated is not None and np.mean(starts >= stated[heard]) >= 0.5
        far = spans.any() and np.median(starts) > max(10 * spans.max(), _FAR_STEPS)
        apart = np.median(spans) > 0 and (starts[order][1:] >= ends[order][:-1]).all()
        dense = len(heard) > 2 and 2 * spans.sum() >= ends.max() - starts.min()
        in_turn = apart and (dense or (len(heard) > 1 and len(self.time) >= _TELLING_EVENTS))
        sliding = len(heard) >= _TELLING_SAMPLES and (np.diff(starts) > 0).all()
        return bool(missed or far or in_turn or (sliding and 0 < spans.max() < starts[-1]))


def lengths_in_steps(duration: Any, per_step: float) -> Floats:
    """A step that has begun counts."""
    steps, blur = duration.astype(float) / per_step, _spacing(duration) / per_step
    return np.maximum(_rounded(steps, blur, np.ceil), 1)


def _spacing(time: Any) -> Any:
    """From each time to the next that its type can hold, or 0 for a whole number that is exact."""
    if time.dtype.kind != "f":
        return np.broadcast_to(0.0, time.shape)
    gaps = np.spacing(abs(time)).astype(float)
    return np.where((gaps <= 1) & (np.rint(time) == time), 0, gaps)


def _rounded(steps: Floats, blur: Floats, rounding: Any) -> Floats:
    edges = np.rint(steps)
    on_edge = abs(steps - edges) <= 1.5 * blur + _SUMMED_ERROR * abs(edges)
    return np.where(on_edge, edges, rounding(steps))
