"""One sample's spikes and potentials, for a report's figures."""

import numpy as np

from mapper import Deployment
from simulator import Chip
from simulator.chip import Batch, Circuits
from simulator.engines import native_engine
from snn_base.values import Ints
from spikeport.analysis.validation.tally import Worst
from spikeport.data.samples import Samples
from spikeport.results.measurements import Example, TrainsExample

_TRACES = 5


def example(
    deployment: Deployment, samples: Samples, worst: Worst, outputs: Ints, chip: Chip
) -> Example | TrainsExample:
    """The sample with the largest deviation of its `outputs`."""
    network, program, coding = (
        deployment.known_source.network,
        deployment.program,
        deployment.coding,
    )
    sample = int(samples.numbers_of()[worst.position])
    level_ends = tuple(level.stop - network.n_inputs for level in network.level_slices[1:])
    if coding.whole_trains:
        spikes = (np.array(each.events()[1:3]) for each in (worst.analytic, worst.deployed))
        levels = level_ends, network.level_names
        return TrainsExample(sample, worst.chip, int(worst.analytic.lengths[0]), *levels, *spikes)
    inputs = coding.encode(samples.rows(slice(worst.position, worst.position + 1)))[1]
    by_time = outputs[np.argsort(worst.analytic[0, outputs])]
    shown = by_time[np.unique(np.linspace(0, len(by_time) - 1, _TRACES).astype(int))]
    neurons = program.model_neurons[program.n_inputs + shown]
    batch = Batch(inputs, Circuits(program, chip), worst.position)
    at, potentials = native_engine(program).traces(batch, neurons)
    return Example(
        sample=sample,
        chip=worst.chip,
        first_neuron=program.n_inputs,
        analytic=worst.analytic[0],
        deployed=worst.deployed[0],
        outputs=outputs,
        bounds=worst.bounds,
        level_ends=level_ends,
        trace_neurons=shown,
        trace_times=(at[:, None] - coding.lags[neurons]) / coding.clock.window,
        potentials=potentials,
    )
