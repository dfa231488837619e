"""A neuron's one spike stands for its spike in an affine spiking network."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapper.deployment.coding import Analytic, Words
from mapper.deployment.first_spikes import FirstSpikeCoding
from snn_base.spike_times import sent
from snn_base.values import Floats
from snn_models import Network


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AffineCoding(FirstSpikeCoding):
    """The shift is the sample's earliest input, unless the network has a chip's own weights."""

    name = "affine"
    words = Words(
        kind="affine spiking network",
        window="{window} in model time; {used}{outside}",
        level_columns=("repeated", "outside_window"),
        left_out=(
            "were left outside the window and out of the fits: they need so much longer than the "
            "rest that the chip would resolve all others poorly. Rows count from 0. Check them for "
            "errors, or give a --window that holds them."
        ),
        silent_chip=(
            "The host alone, from the earliest input time that it subtracts and adds back, gives "
            "that answer"
        ),
        firing_once="{means}",
    )

    def fitted(self, fit_samples: int | None) -> bool:
        return not self.absolute

    def window_needed(self, used: float) -> float:
        return used

    def analytic(self, network: Network, rows: Floats) -> Analytic:
        shift, times = network.relative_times(rows, self.unused_inputs)
        read = network.read_times(shift, times)
        return Analytic(network.decode(read + shift[:, None]), shift, read, times)

    def analytic_key(self) -> bytes:
        return self.unused_inputs.tobytes()

    def encode_all(self, rows: Floats, network: Any, analytic: Analytic) -> tuple[Floats, Floats]:
        if self.encoder is not network.encoder or self.absolute or network.absolute_times:
            return super().encode_all(rows, network, analytic)

        def encode(part: slice) -> tuple[Floats, Floats]:
            times = analytic.activity[part, : self.n_inputs].copy()  # since the shift
            times[:, self.unused_inputs] = np.inf
            return analytic.shift[part], sent(self, times)[1]

        return self._in_parts(encode, len(rows))

    def expectations(self, network: Network | None) -> dict[str, Any]:
        found: dict[str, Any] = {"spike_times": self.encoder.takes_spikes}
        found["shifted"] = self.encoder.takes_spikes and not self.absolute
        needed = self.horizon is None and self.last_spike is None
        return found | ({"needed": self.outputs - self.n_inputs} if needed else {})
