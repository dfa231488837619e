"""The user's own chip in the place of our engine, behind the function `run_on`."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.finetuning.playing import placed_again
from spikeport.analysis.validation.recorded import Recorded
from spikeport.data.loading import load_data
from spikeport.data.samples import Samples
from spikeport.errors import InputError
from spikeport.exporters.verification import as_array

RunOn = Callable[[Deployment, Any], Any]
# A fault of the chip may silence some neurons of a level, but not those with most of its spikes.
_MOST_UNHEARD = 0.5


class OwnChip:
    slow_to_write = True

    def __init__(self, run_on: RunOn, time_unit: str | None) -> None:
        self.run_on, self.time_unit, self.checked = run_on, time_unit, False

    def play(self, deployment: Deployment, batches: Sequence[Any]) -> list[Recording]:
        """Only the first recording is held against a simulation, which tuning then leaves."""
        recorded = self._recorded(placed_again(deployment), batches, probed=not self.checked)
        if not self.checked:
            _check_hidden_neurons(recorded, Runner(deployment).run(batches[0]))
            self.checked = True
        recordings, first = [], 0
        for rows in batches:
            spikes = recorded.spikes(rows, np.arange(first, first := first + len(rows)))
            if not isinstance(spikes, Recording):
                shift = deployment.encode(rows)[0]
                spikes = Recording(deployment=deployment, shift=shift, **vars(spikes))
            recordings.append(spikes)
        return recordings

    def scored(self, deployment: Deployment, samples: Samples) -> Recorded:
        """A recording of the samples, numbered as they are in their split."""
        found = self._recorded(deployment, [samples.rows()], probed=False).list
        numbers = samples.indices
        arrays = found.arrays() | {"sample": numbers[found.sample]}
        if "sample_indices" in arrays:
            arrays["sample_indices"] = numbers[arrays["sample_indices"]]
        return Recorded(arrays, deployment.program.neuron.time_unit, deployment, samples, False)

    def _recorded(self, deployment: Deployment, batches: Sequence[Any], probed: bool) -> Recorded:
        x = _joined([as_array(rows) for rows in batches])
        found = self.run_on(deployment, x.copy())
        if not isinstance(found, Recording | Mapping | str | os.PathLike):
            raise InputError(
                f"run_on returned a {type(found).__name__}. It must return a recording: a file's "
                "path, or a dict with the arrays sample, neuron and time, and their unit."
            )
        played = load_data(x, None, network=deployment, test_only=True).test
        return Recorded(found, self.time_unit, deployment, played, probed)


def _joined(arrays: list[Any]) -> Any:
    """Samples with fewer steps than the longest end in silence."""
    shape = np.max([array.shape for array in arrays], axis=0)[1:]
    gaps = ([(0, 0), *((0, n) for n in shape - array.shape[1:])] for array in arrays)
    return np.concatenate(list(map(np.pad, arrays, gaps)))


def _check_hidden_neurons(recorded: Recorded, simulated: Recording) -> None:
    spikes = simulated.counts.sum(axis=0)
    spikes[recorded.outputs] = 0
    for level in recorded.program.level_slices[1:]:
        if spikes[level] @ ~recorded.fired[level] > _MOST_UNHEARD * spikes[level].sum():
            raise InputError(
                f"The recording from run_on lacks hidden neurons: {recorded.fired[level].sum()} "
                f"of the neurons {level.start} to {level.stop - 1} have a spike in it, where "
                f"{np.count_nonzero(spikes[level])} fire in simulation. The gradient passes "
                "through them, so record every neuron, and not only the outputs."
            )
