"""What the codings share in which each neuron's one spike carries its value."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from mapper.deployment.coding import Analytic, Coding, Differences
from mapper.errors import MappingError
from simulator import Program, Spikes
from snn_base import spike_times
from snn_base.compiled import in_threads
from snn_base.values import Floats, Ints, frozen_ints
from snn_models.ends import Encoder

_SAMPLES_PER_THREAD = 128


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FirstSpikeCoding(Coding):
    """The `activity` that it compares is each neuron's time, since the shift."""

    rounding: ClassVar[float] = 0.0  # in windows: how far past the end a time still lies inside

    encoder: Encoder
    # The input neurons that are neither sent nor taken for the shift.
    unused_inputs: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    horizon: float | None = None  # the latest time that the decoder reads, if not the window's end
    last_spike: float | None = None  # the absolute time that it reads for a silent neuron instead
    absolute: bool = False  # time has no shift

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(unused_inputs=frozen_ints(self.unused_inputs, "unused_inputs"))
        self._set(encoder=self.encoder.by_structure())
        if not 0 < self.silence < 1e100:
            raise MappingError(f"The horizon is {self.horizon}; it must lie between 0 and 1e100.")
        if not abs(0 if self.last_spike is None else self.last_spike) < 1e100:
            raise MappingError(f"The last spike is at {self.last_spike}; it must be finite.")

    @property
    def n_features(self) -> int:
        return self.encoder.n_in

    @property
    def n_inputs(self) -> int:
        return self.encoder.n_out + self.references

    @property
    def macs(self) -> int:
        return self.encoder.macs

    @property
    def silence(self) -> float:
        return self.window if self.horizon is None else self.horizon

    @property
    def input_limits(self) -> tuple[float, float]:
        """Without a shift, an input outside these times is sent at the nearer one."""
        return 0.0, np.inf

    def check(self, program: Program) -> None:
        if not program.single_spikes:
            raise MappingError("One spike per neuron allows no cycle, and no level's own settings.")
        unused = self.unused_inputs
        if not np.isin(unused, range(program.n_inputs)).all() or program.fan_out[unused].any():
            raise MappingError("Unused inputs must be input neurons without a synapse.")

    def input_times(self, rows: Floats) -> Floats:
        """In the model's own time."""
        times = self.encoder(rows)
        times[:, self.unused_inputs] = np.inf
        return times

    def encode(self, rows: Floats) -> tuple[Floats, Floats]:
        return spike_times.sent(self, self.input_times(rows))

    def encode_all(self, rows: Floats, network: Any, analytic: Analytic) -> tuple[Floats, Floats]:
        return self._in_parts(lambda part: self.encode(rows[part]), len(rows))

    def _in_parts(self, encode: Callable[[slice], Any], count: int) -> tuple[Floats, Floats]:
        shift, inputs = np.empty(count), np.empty((count, self.n_inputs))

        def work(part: slice) -> None:
            shift[part], inputs[part] = encode(part)

        in_threads(work, count, _SAMPLES_PER_THREAD)
        return shift, inputs

    def read(self, spikes: Spikes) -> Floats:
        return spike_times.as_read(self, self.model_times(spikes.chip_times, self.outputs))

    def decoder_inputs(self, shift: Floats, spikes: Spikes) -> Floats:
        times = self.model_times(spikes.chip_times, self.outputs)
        return spike_times.decoder_inputs(self, shift, times)

    def silence_since(self, shift: Floats) -> Any:
        return self.silence if self.last_spike is None else self.last_spike - shift[:, None]

    def output_spikes(self, run: Analytic | Spikes) -> Floats:
        """With `last_spike`, silence stays `inf`, since runs with other windows are compared."""
        if isinstance(run, Analytic):
            return self._fired(run)
        fired = self.model_times(run.chip_times, self.outputs)
        return spike_times.as_read(self, fired) if self.last_spike is None else fired

    def deviation(self, wanted: Floats, found: Floats) -> Floats:
        wanted, found = (np.where(np.isinf(t), self.silence, t) for t in (wanted, found))
        return (found - wanted) / self.window

    def _fired(self, analytic: Analytic) -> Floats:
        """The model's output spikes, with `inf` for those that `last_spike` stood in for."""
        if self.last_spike is None:
            return analytic.read
        return np.where(analytic.read == self.silence_since(analytic.shift), np.inf, analytic.read)

    def compare(self, analytic: Analytic, spikes: Spikes, neurons: Ints) -> Differences:
        """No output is read past the horizon, and a hidden spike after the window harms nothing."""
        wanted = analytic.activity[:, self.encoder.n_out :] / self.window
        deployed = self.model_times(spikes.chip_times, neurons) / self.window
        hidden = ~np.isin(neurons, self.outputs)
        if self.last_spike is not None:  # as on the chip, silence is timed at the window's end
            wanted[np.isinf(wanted) & ~hidden] = 1.0
        silent, outside = np.isinf(deployed), wanted > 1 + self.rounding
        errors = np.where(silent, 1.0, deployed)
        if self.horizon is not None:
            errors[:, ~hidden] = deployed[:, ~hidden].clip(max=self.horizon / self.window)
        errors -= np.where(outside & hidden, 1.0, wanted)
        errors[silent & outside & hidden] = np.nan
        return Differences(wanted, errors, silent, outside, wanted, deployed)

    def saved(self, analytic: Analytic, shift: Floats, spikes: Spikes) -> dict[str, Any]:
        return {
            "analytic_times": self._fired(analytic) + analytic.shift[:, None],
            "deployed_times": self.model_times(spikes.chip_times, self.outputs) + shift[:, None],
        }
