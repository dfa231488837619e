"""Samples through a deployment: the host encodes them, and an engine runs the spikes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mapper.deployment import Deployment
from simulator import Chip, SimulationError, Spikes
from simulator.chip import Batch, Circuits
from simulator.engines import prepare
from snn_base.compiled import in_threads
from snn_base.values import Floats

# The encoder's product is faster on more samples at once, but many cores need many tasks.
_TASKS, _FEWEST_SAMPLES, _MOST_SAMPLES = 32, 128, 512
_LANES = 64  # the samples that the event engine takes side by side
_MOST_SPIKES = 500_000  # per task, so that a large network's chunk is still several tasks


class Rows(Protocol):
    """[sample, feature] floats, or anything that yields them a slice at a time."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> Floats: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recording(Spikes):
    """Spikes of a batch of samples. Neurons are numbered as in the deployment, inputs first."""

    deployment: Deployment
    shift: Floats  # [sample] the model time that the host took off the inputs

    def __post_init__(self) -> None:
        shape = (len(self.shift), self.deployment.program.n_total)
        if self.chip_times.shape != shape or self.counts.shape != shape:
            raise SimulationError(f"A recording of this deployment has shape {shape}.")
        if np.isnan(self.chip_times.min(initial=0)):
            raise SimulationError("A spike time is NaN. Check the scale of the inputs.")
        for array in (
            self.shift,
            self.chip_times,
            self.counts,
            self.overflows,
            self.active_updates,
        ):
            array.flags.writeable = False

    @property
    def times(self) -> Floats:
        """[sample, output neuron] spikes in the model's own time, `inf` for silence."""
        coding = self.deployment.coding
        return coding.model_times(self.chip_times, coding.outputs) + self.shift[:, None]

    @property
    def decoder_inputs(self) -> Floats:
        return self.deployment.host.decoder_inputs(self.shift, self)

    @property
    def outputs(self) -> Floats:
        """What the host's decoder makes of the spikes."""
        return self.deployment.host.decode(self.shift, self)

    def of_samples(self, part: slice) -> "Recording":
        arrays = {name: value[part] for name, value in vars(self).items() if name != "deployment"}
        return Recording(deployment=self.deployment, **arrays)

    def __repr__(self) -> str:
        return f"Recording({len(self.shift)} samples of {self.deployment!r})"


class Runner:
    """A deployment whose engine is prepared. `steps` are Brian2's, in continuous time."""

    def __init__(self, deployment: Deployment, engine: str = "native", steps: int | None = None):
        self.deployment, self.engine = deployment, prepare(deployment.program, engine, steps)

    def run(
        self,
        rows: Rows,
        chip: Chip | None = None,
        first_trial: int = 0,
        advance: Callable[[int], None] = lambda samples: None,
        encoded: tuple[Floats, Floats] | None = None,
    ) -> Recording:
        """Run `rows` on `chip`, or on the nominal chip. Row k is the trial `first_trial + k`.

        `encoded` is `deployment.encode(rows)`, for callers who have it already.
        """
        deployment, count = self.deployment, len(rows)
        shift, spikes = np.empty(count), Spikes.blank(deployment.program, count)
        circuits = Circuits(deployment.program, chip)

        def work(part: slice) -> None:
            shift[part], inputs = (
                (array[part] for array in encoded) if encoded else deployment.encode(rows[part])
            )
            batch = Batch(inputs, circuits, first_trial + part.start, advance)
            self.engine.run(batch, spikes.of_samples(part))

        grain = min(max(-(-count // _TASKS), _FEWEST_SAMPLES), _MOST_SAMPLES)
        fitting = _MOST_SPIKES // deployment.program.n_total
        grain = min(grain, max(1 + fitting, min(_LANES, 8 * fitting)))
        in_threads(work, count, grain if self.engine.threaded else max(count, 1))
        return Recording(deployment=deployment, shift=shift, **vars(spikes))
