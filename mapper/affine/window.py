"""The windows that calibration samples suggest."""

import numpy as np

from hardware_profiles import Profile
from mapper.errors import MappingError
from snn_base.values import Floats, Ints
from snn_models import Network

WINDOW_MARGIN = 1.1
# A shorter window is worth trying if it gains this factor, and leaves at most this share outside.
_WORTHWHILE_FACTOR = 2
_MOST_CANDIDATES = 6
# An input is far ahead if the wait for the next one takes this share of a sample's span.
_LONG_WAIT = 0.8
_SLOWEST_SIGMAS = 3


def room_for_mismatch(profile: Profile) -> float:
    """The factor on a window that lets a chip's neurons of the least gain still fire in it."""
    return float(np.exp(_SLOWEST_SIGMAS * profile.noise.gain_spread))


def candidate_windows(longest_spans: Floats) -> list[float]:
    """The longest span plus a tenth, then any much shorter windows that hold nearly all samples."""
    longest_first = WINDOW_MARGIN * longest_spans
    if not 1e-100 < longest_first[0] < 1e100:
        raise MappingError(
            f"The calibration samples give a window of {longest_first[0]:g}; it must lie between "
            "1e-100 and 1e100. Check the scale of the inputs and weights."
        )
    windows = [float(longest_first[0])]
    for window in longest_first.tolist():
        if 1e-100 < window <= windows[-1] / _WORTHWHILE_FACTOR:
            windows.append(window)
    return windows[:1] + windows[1:][1 - _MOST_CANDIDATES :]


def inputs_far_ahead(network: Network, rows: Floats) -> Ints:
    """Input neurons that fire long before the inputs that decide the outputs, in most samples."""
    times = network.relative_times(rows)[1]
    first_output = times[:, network.outputs].min(axis=1, keepdims=True)
    inputs = times[:, : network.n_inputs]
    inputs[:, network.unused_inputs] = np.inf
    ordered = np.sort(np.where(inputs < first_output, inputs, np.nan), axis=1)
    waits = np.nan_to_num(np.diff(ordered, axis=1, prepend=0.0))
    wait_ends = np.take_along_axis(ordered, waits.argmax(axis=1)[:, None], axis=1)
    long = waits.max(axis=1) > _LONG_WAIT * times[:, network.outputs].max(axis=1)
    return np.flatnonzero((long[:, None] & (inputs < wait_ends)).mean(axis=0) > 0.9)
