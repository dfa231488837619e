"""A network's layers of weights as its author wrote them, before they were merged into levels."""

from dataclasses import dataclass

from snn_base.projections import Sparse
from snn_base.values import Floats, NetworkError, Value, frozen_floats, frozen_ints


@dataclass(frozen=True, eq=False, kw_only=True)
class WrittenLayer(Value):
    """A dense or convolutional layer, whose input in each step is `reads` plus `constant`."""

    reads: tuple[Sparse, ...]  # [input element] from the network's neurons, for each of `delays`
    delays: tuple[int, ...]  # in steps
    constant: Floats
    fan_out: Floats  # [input element] the products that it takes part in, without weights of 0
    products: int  # in one step, with weights of 0 but without padding
    once: str | None = None  # if it runs once for a sample, the readout of its input over the steps

    def __post_init__(self) -> None:
        for key in ("constant", "fan_out"):
            self._set(**{key: frozen_floats(getattr(self, key), key, 1)})
        self._set(delays=tuple(frozen_ints(self.delays, "delays").tolist()))
        sizes = {len(self.constant), len(self.fan_out), *(part.size for part in self.reads)}
        if len(sizes) > 1 or len(self.reads) != len(self.delays) or min([0, *self.delays]) < 0:
            raise NetworkError("The arrays of a layer do not describe the same inputs.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Written(Value):
    layers: tuple[WrittenLayer, ...]  # none, if their inputs are unknown
    footprint_bytes: int  # of all parameters and buffers, in their own types
    weights: int
    zero_weights: int
