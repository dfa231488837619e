"""Every profile in Brian2, with real `NeuronGroup`s and `Synapses`."""

from collections.abc import Callable

import numpy as np

from mapper import Deployment, Floats
from simulator.brian.continuous import ContinuousModel
from simulator.brian.runner import copies_for, run_in_slots
from simulator.brian.stepped import SteppedModel
from simulator.chip import Chip, circuits
from simulator.recording import Spikes


def run(
    deployment: Deployment,
    inputs: Floats,
    chip: Chip | None,
    trials: range,
    steps: int,
    stamped: bool,
    advance: Callable[[int], None],
) -> Spikes:
    """Without `stamped`, a continuous chip's spikes stay on the grid, as in plain Brian2."""
    if deployment.profile.stepped:
        return run_in_slots(SteppedModel(deployment), inputs, advance)
    real = circuits(deployment, chip, trials)
    if real.jitter is None:
        return run_in_slots(ContinuousModel(deployment, real, steps, stamped), inputs, advance)
    # Jitter is built into the synapses' delays, so a network serves each copy only once.
    copies, batches = copies_for(deployment, len(inputs)), []
    for start in range(0, len(inputs), copies):
        part = slice(start, start + copies)
        model = ContinuousModel(deployment, real.of_samples(part), steps, stamped)
        batches.append(run_in_slots(model, inputs[part], advance))
    columns = zip(*(vars(batch).values() for batch in batches), strict=True)
    return Spikes(*map(np.concatenate, columns))
