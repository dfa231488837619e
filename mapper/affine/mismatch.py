"""One chip's threshold errors, from the spikes that it gave."""

import numpy as np

from simulator import Program
from snn_base.values import Floats, Mask

_FEWEST_SPIKES = 10


def threshold_factors(program: Program, chip_times: Floats, recorded: Mask) -> Floats:
    """[neuron] its real threshold over the nominal one; NaN where the recording cannot tell.

    When a neuron fires, its potential is its threshold, and that potential follows from the
    arrivals of its inputs. So any error of its weights or time constants is counted in too.
    """
    factors = np.full(program.n_total, np.nan)
    nominal = program.thresholds * (1 + program.profile.noise.threshold_bias)
    for level, neurons in program.spiking_levels:
        for j in np.flatnonzero(recorded[neurons]):
            neuron, row = neurons.start + j, level.row(j)
            times = chip_times[np.isfinite(chip_times[:, neuron])]
            if len(times) >= _FEWEST_SPIKES:
                ages = times[:, [neuron]] - times[:, level.sources[row]] - level.all_delays[row]
                potentials = program.neuron.response(ages.clip(min=0)) @ level.weights[row]
                factors[neuron] = np.median(potentials) / nominal[neuron]
    return np.where(factors > 0, factors, np.nan)
