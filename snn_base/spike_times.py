"""How the host sends values as spike times, and reads spike times back.

`coding` is a `FirstSpikeCoding`, or an export's parameters under the same names. Every export
carries a copy of this file, so it imports only the standard library and NumPy.
"""

from typing import Any

import numpy as np


def earliest(times: Any) -> Any:
    """[sample] the first of its times, which is its *shift*. Without any spike, that is 0."""
    first = times.min(axis=1)
    return np.where(first < np.inf, first, 0.0)


def sent(coding: Any, times: Any) -> tuple[Any, Any]:
    """From the encoder's `times`: each sample's shift, and its spikes, `inf` if too late."""
    clock, count = coding.clock, times.shape[1]
    if coding.absolute:
        shift, given = np.zeros(len(times)), times
        times = np.empty((len(given), count + coding.references))
        given.clip(*coding.input_limits, out=times[:, :count])
        times[:, count:] = 0
    else:
        shift = earliest(times)
        times -= shift[:, None]
    times *= coding.time_scale
    times += coding.lags[: times.shape[1]]
    times = _on_grid(times, clock.tick)
    if clock.input_interval:  # spikes that are due too close together wait for their turn
        order = np.argsort(_sorting_keys(times, clock.tick), axis=1, kind="stable")
        turns = clock.input_interval * np.arange(times.shape[1])
        due = np.take_along_axis(times, order, axis=1)
        np.put_along_axis(times, order, np.maximum.accumulate(due - turns, axis=1) + turns, axis=1)
    features = times[:, :count]  # references that clear a level may come later
    features[features >= clock.latency] = np.inf
    return shift, times


def model_times(coding: Any, fired: Any, lags: Any) -> Any:
    """First spikes in the model's time since the shift: `inf` past the window."""
    clock = coding.clock
    times = _on_grid(fired, clock.tick)
    times = np.subtract(times, lags, out=times if clock.tick else None)
    # A spike in the window's last step is stamped up to half a step past its end.
    times[times > clock.window * (1 + 1e-12) + (clock.tick or 0) / 2] = np.inf
    return np.divide(times, coding.time_scale, out=times)


def as_read(coding: Any, times: Any) -> Any:
    read = np.where(np.isinf(times), coding.silence, times)
    return read if coding.horizon is None else read.clip(max=coding.horizon)


def decoder_inputs(coding: Any, shift: Any, times: Any) -> Any:
    if coding.last_spike is None:
        return as_read(coding, times) + shift[:, None]
    return np.where(np.isinf(times), coding.last_spike, times + shift[:, None])


def _sorting_keys(times: Any, tick: float | None) -> Any:
    """Numbers in the order of the times. NumPy sorts those of 16 bits many times faster."""
    never = np.iinfo(np.uint16).max
    if not tick or not times.size or times.min() < 0:
        return times
    ticks = np.rint(times / tick)
    if ((ticks >= never) & (ticks < np.inf)).any():
        return times
    return np.minimum(ticks, never).astype(np.uint16)


def _on_grid(times: Any, tick: float | None) -> Any:
    """A new array, if there is a grid."""
    if not tick:
        return times
    return np.rint(times) if tick == 1 else np.rint(times / tick) * tick
