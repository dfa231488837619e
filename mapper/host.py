"""All that happens off the chip: the encoder, the clock, and the decoder."""

from dataclasses import dataclass

import numpy as np

from mapper.errors import MappingError
from simulator.program import Clock
from snn_base.values import Floats, Ints, Value, frozen_floats, frozen_ints
from snn_models import Affine
from snn_models.affine.structure import check_outputs, checked_clip
from snn_models.ends import SOFTMAXES, Encoder, clipped, earliest, softmaxed


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Host(Value):
    """Neuron n stands for the model's spike at the chip time t · time_scale + lags[n].

    Here t counts from the sample's earliest input, which is called its *shift*.
    """

    encoder: Encoder
    unused_inputs: Ints  # the input neurons that are neither sent nor taken for the shift
    window: float  # in the model's time
    clock: Clock
    lags: Floats
    outputs: Ints
    decoder: Affine
    original_decoder: Affine
    clip: tuple[float, float] | None
    softmax: str | None = None
    horizon: float | None = None  # the latest time that the decoder reads, if not the window's end
    # Further input neurons, which fire at their lags in every sample. Where there are any, time
    # has no shift, and an input outside the window is sent at its nearer end.
    references: int = 0
    absolute: bool = False  # time has no shift, since the model counts it as the chip does

    def __post_init__(self) -> None:
        self._set(lags=frozen_floats(self.lags, "lags", 1), clip=checked_clip(self.clip))
        self._set(encoder=self.encoder.by_structure())
        for name in ("outputs", "unused_inputs"):
            self._set(**{name: frozen_ints(getattr(self, name), name)})
        for decoder in (self.decoder, self.original_decoder):
            check_outputs(self.outputs, decoder, self.n_inputs, len(self.lags))
        if self.softmax not in SOFTMAXES or self.references < 0 or not self.silence > 0:
            raise MappingError("The host's softmax, references or horizon are not valid.")
        if not 0 < self.window < np.inf:
            raise MappingError(f"The window is {self.window}; it must be positive and finite.")

    @property
    def n_inputs(self) -> int:
        return self.encoder.n_out + self.references

    @property
    def silence(self) -> float:
        """What the decoder reads for a neuron that has not fired."""
        return self.window if self.horizon is None else self.horizon

    @property
    def time_scale(self) -> float:
        """Chip time per unit of the model's time."""
        return self.clock.window / self.window

    @property
    def macs(self) -> int:
        """The multiply-adds per sample."""
        return self.encoder.macs + self.decoder.by_structure().macs

    def input_times(self, rows: Floats) -> Floats:
        """In the model's own time."""
        times = self.encoder(rows)
        times[:, self.unused_inputs] = np.inf
        return times

    def encode(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each sample's shift, and its input spikes in chip time: `inf` if too late to send."""
        times = self.input_times(rows)
        if self.references:
            shift = np.zeros(len(rows))
            times = np.pad(times.clip(0, self.window), ((0, 0), (0, self.references)))
        elif self.absolute:
            shift, times = np.zeros(len(rows)), times.clip(min=0)
        else:
            shift = earliest(times)
            times -= shift[:, None]
        times *= self.time_scale
        times += self.lags[: self.n_inputs]
        times = self._queued(self._on_grid(times))
        times[times >= self.clock.latency] = np.inf
        return shift, times

    def model_times(self, chip_times: Floats, neurons: Ints) -> Floats:
        """Spikes of `neurons` in the model's time since the shift: `inf` past the window."""
        times = self._on_grid(chip_times.take(neurons, axis=1)) - self.lags[neurons]
        # A spike in the window's last step is stamped up to half a step past its end.
        times[times > self.clock.window * (1 + 1e-12) + (self.clock.tick or 0) / 2] = np.inf
        return times / self.time_scale

    def decoder_inputs(self, shift: Floats, chip_times: Floats) -> Floats:
        """The output neurons' times as the decoder reads them: the window's end for silence."""
        return self.as_read(self.model_times(chip_times, self.outputs)) + shift[:, None]

    def as_read(self, times: Floats) -> Floats:
        read = np.where(np.isinf(times), self.silence, times)
        return read if self.horizon is None else read.clip(max=self.horizon)

    def decode(self, shift: Floats, chip_times: Floats, *, original: bool = False) -> Floats:
        decoder = self.original_decoder if original else self.decoder
        return self._finished(decoder(self.decoder_inputs(shift, chip_times)))

    def decode_silence(self, shift: Floats) -> Floats:
        """The outputs if no neuron fires: what the host knows without the chip."""
        ends = np.repeat(shift[:, None] + self.silence, len(self.outputs), axis=1)
        return self._finished(self.decoder(ends))

    def _finished(self, outputs: Floats) -> Floats:
        return softmaxed(clipped(outputs, self.clip), self.softmax)

    def _queued(self, times: Floats) -> Floats:
        """Spikes that are due too close together wait for their turn."""
        if not self.clock.input_interval:
            return times
        order = np.argsort(times, axis=1, kind="stable")
        turns = self.clock.input_interval * np.arange(times.shape[1])
        due = np.take_along_axis(times, order, axis=1)
        np.put_along_axis(times, order, np.maximum.accumulate(due - turns, axis=1) + turns, axis=1)
        return times

    def _on_grid(self, times: Floats) -> Floats:
        tick = self.clock.tick
        return times if tick is None else np.rint(times / tick) * tick
