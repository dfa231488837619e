"""All that happens off the chip: a coding on both sides of it, and then the decoder."""

from dataclasses import dataclass, field

import numpy as np

from mapper.deployment.coding import Coding
from mapper.errors import MappingError
from simulator import Spikes
from snn_base.head import Head
from snn_base.values import Floats, Value
from snn_models.ends import Affine, check_head, check_neurons, checked_clip, clipped


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Host(Value):
    coding: Coding
    decoder: Affine
    original_decoder: Affine  # the model's own, in the coding's terms
    clip: tuple[float, float] | None = None
    head: Head = field(default_factory=Head)

    def __post_init__(self) -> None:
        self._set(clip=checked_clip(self.clip))
        coding = self.coding
        check_neurons(coding.outputs, coding.n_inputs, len(coding.lags))
        if {self.decoder.n_in, self.original_decoder.n_in} != {coding.n_read}:
            raise MappingError(
                f"The decoders do not take the {coding.n_read} values that are read."
            )
        check_head(self.head, self.decoder)

    @property
    def softmax(self) -> str | None:
        return self.head.softmax

    @property
    def macs(self) -> int:
        """The multiply-adds per sample."""
        return self.coding.macs + self.coding.answers * self.decoder.by_structure().macs

    def decoder_inputs(self, shift: Floats, spikes: Spikes) -> Floats:
        return self.coding.decoder_inputs(shift, spikes)

    def decode(self, read: Floats, *, original: bool = False) -> Floats:
        decoder = self.original_decoder if original else self.decoder
        return self._finished(decoder(read))

    def decode_silence(self, shift: Floats) -> Floats:
        """The outputs if no neuron fires: what the host knows without the chip."""
        ends = shift[:, None] + self.coding.silence_since(shift)
        return self._finished(self.decoder(np.repeat(ends, self.decoder.n_in, axis=1)))

    def _finished(self, outputs: Floats) -> Floats:
        return self.head(clipped(outputs, self.clip))
