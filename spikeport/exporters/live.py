"""Deployments and recordings as other libraries' objects, in this process."""

from typing import Any

import numpy as np

from mapper import Recording
from mapper.options import in_range
from spikeport.analysis.energy.energy import seconds
from spikeport.data.loading import samples_to_run
from spikeport.errors import InputError
from spikeport.readers.models import as_deployment, warned_if_outdated

_MAX_LIVE_SYNAPSES = 20_000_000


def to_brian2(deployment: Any, data: Any) -> Any:
    """A `brian2.Network` with a copy of the nominal chip for each sample, loaded and ready to run.

    Its `levels` are the groups of neurons, the inputs first; neuron n of sample k is at
    k · (size of the level) + n. After `run(network.duration)`, `recording()` gives the spikes.
    """
    from spikeport.exporters.live_network import LiveNetwork

    deployment = warned_if_outdated(as_deployment(deployment, "to_brian2"))
    samples = samples_to_run(deployment, data)
    if len(samples) > (most := max(1, _MAX_LIVE_SYNAPSES // int(deployment.program.fan_out.sum()))):
        raise InputError(
            f"to_brian2 makes a copy of the network for each of the {len(samples):,} samples, and "
            f"has room for {most:,}. Give fewer, or use simulate(..., engine='brian2')."
        )
    if (streamed := deployment.program.stream_period) or not deployment.program.single_spikes:
        raise InputError(
            f"to_brian2 does not take a {'stream' if streamed else 'spike-train network'}. Use "
            "export(..., 'brian2', folder), or simulate(..., engine='brian2')."
        )
    return LiveNetwork(deployment, samples.rows())


def to_neo(recording: Recording, *, step_s: float | None = None) -> Any:
    """A `neo.Block` with a segment for each sample, and a spike train for each neuron.

    Times are the chip's, in seconds; `step_s` gives the step of a chip that has no fixed one. A
    train holds the neuron's first spike, or in a spike-train network all of them, and its
    annotation `count` says how many there were.
    """
    try:
        import neo
    except ImportError:
        raise InputError("to_neo needs Neo. Install it with: pip install neo") from None
    program = recording.deployment.program
    unit_s = seconds(program, 1.0)
    if step_s is not None and program.profile.stepped:
        unit_s = in_range("step_s", step_s, float, 1e-12, 1e6)
    if unit_s is None:
        raise InputError(f"{program.profile.name} has no fixed step time; give step_s, in seconds.")
    times = recording.chip_times * unit_s
    fired = times[np.isfinite(times)]
    span = {"t_start": fired.min(initial=0), "t_stop": fired.max(initial=program.latency * unit_s)}
    block = neo.Block(name=program.profile.name)
    for sample, row in enumerate(times):
        segment = neo.Segment(index=sample, shift=recording.shift[sample])
        trains = recording.trains and recording.trains[sample : sample + 1]
        for level, neurons in enumerate(program.level_slices):
            for n in range(neurons.start, neurons.stop):
                warnings = {"neuron": n, "level": level, "count": int(recording.counts[sample, n])}
                spikes: Any = [row[n]] if row[n] < np.inf else []
                if trains:
                    own = trains.neurons == n
                    spikes = np.repeat(trains.steps[own], trains.counts[own]) * unit_s
                segment.spiketrains.append(neo.SpikeTrain(spikes, units="s", **span, **warnings))
        block.segments.append(segment)
    return block
