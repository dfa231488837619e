"""The deviation, spikes and energy of each chip instance, which a report gives only together."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hardware_profiles.host_profiles import HostProfile
from mapper import Deployment
from snn_base.values import Floats
from spikeport.analysis.energy.bill import spikes_and_energy
from spikeport.analysis.energy.events import Activity


class Share(NamedTuple):
    """What one chunk of samples gave on one instance. Each figure is a sum over the samples."""

    squares: float  # of the outputs' deviations
    deviations: float  # their number
    spikes: float
    joules: float  # NaN if unknown
    samples: float

    @classmethod
    def of(
        cls, deployment: Deployment, errors: Floats, activity: Activity, host: HostProfile
    ) -> "Share":
        spikes, energy = spikes_and_energy(deployment, activity, host)
        joules, count = np.nan if energy.joules is None else energy.joules, activity.samples
        heard = errors[~np.isnan(errors)]
        return cls((heard**2).sum(), heard.size, spikes * count, joules * count, count)


def by_instance(shares: Sequence[tuple[int, Share]], chips: int) -> dict[str, tuple[float, ...]]:
    """By the report's keys. What is unknown is left out."""
    sums = np.zeros((chips, len(Share._fields)))
    for chip, share in shares:
        sums[chip] += share
    squares, deviations, spikes, joules, samples = sums.T
    with np.errstate(invalid="ignore"):
        found = {
            "deviation.rms": np.sqrt(squares / deviations),
            "counts.spikes": spikes / samples,
            "energy.joules": joules / samples,
        }
    return {key: tuple(each.tolist()) for key, each in found.items() if np.isfinite(each).all()}
