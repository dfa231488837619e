"""An affine spiking network on any directed acyclic graph (Definitions 1 to 10)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from snn_base.compiled import in_threads
from snn_base.head import Head
from snn_base.projections import Sparse
from snn_base.spike_times import earliest
from snn_base.values import Floats, Ints, NetworkError, real_array
from snn_models.affine.addition import side_by_side
from snn_models.affine.spike_times import level_times
from snn_models.affine.structure import Block, Structure
from snn_models.ends import Affine, SparseAffine
from snn_models.model import Model
from snn_models.origin import Clamping, TrainingRecord


@dataclass(frozen=True, eq=False, repr=False)
class Network(Structure, Model):
    """Affine encoder, single-spike neurons with positive weights, affine decoder.

    For an output neuron that is silent `horizon` after the sample's earliest input, the decoder
    reads that time. With `last_spike` instead, a neuron that never fires counts as firing at that
    absolute time, for the neurons that it feeds too. With neither, a silent output is an error.
    """

    LEVEL: ClassVar[type[Sparse]] = Block
    absolute_times: ClassVar[bool] = False  # if not, shifting all inputs shifts all spikes

    horizon: float | None = field(default=None, kw_only=True)
    last_spike: float | None = field(default=None, kw_only=True)
    head: Head = field(default_factory=Head, kw_only=True)
    training: TrainingRecord | None = field(default=None, compare=False, kw_only=True)
    clamping: Clamping | None = field(default=None, compare=False, kw_only=True)
    warnings: tuple[str, ...] = field(default=(), compare=False, kw_only=True)
    checked: str | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.horizon is not None and not 0 < self.horizon < np.inf:
            raise NetworkError(f"horizon is {self.horizon}; it must be positive and finite.")
        if self.last_spike is not None and (self.horizon or not abs(self.last_spike) < 1e100):
            raise NetworkError(
                f"last_spike is {self.last_spike}; it must be finite, and the network must not "
                "have a horizon too."
            )
        if self.training and not self.training.describes(self.n_features, self.decoder.n_out):
            self._set(training=None)  # it was given another encoder or decoder since

    @property
    def may_stay_silent(self) -> bool:
        """Whether an output neuron can rightly never fire."""
        return self.takes_spikes

    @classmethod
    def from_layers(
        cls,
        encoder: Any,
        layers: Sequence[Any],
        decoder: Any,
        *,
        delays: Sequence[Any] | None = None,
        clip: tuple[float, float] | None = None,
    ) -> Self:
        """A chain of layers, each an [out, in] matrix (dense or sparse) with 0 for no synapse.

        `encoder` and `decoder` are (weight, bias) pairs or `torch.nn.Linear` modules. `delays`
        has a matrix or `None` for each layer. With `encoder=None`, the features are spike times.
        """
        if encoder is None and len(layers):
            encoder = SparseAffine.of_spikes(np.shape(layers[0])[-1])
        if not isinstance(encoder, SparseAffine):
            encoder = Affine.of(encoder, "encoder")
        if delays is not None and len(delays) != len(layers):
            raise NetworkError(f"There are {len(layers)} layers but {len(delays)} delay matrices.")
        blocks, first, width = [], 0, encoder.n_out
        for index, weight in enumerate(layers):
            try:
                block = _layer(
                    cls.LEVEL, weight, None if delays is None else delays[index], first, width
                )
            except NetworkError as error:
                raise NetworkError(f"layers.{index}: {error}") from None
            blocks.append(block)
            first, width = first + width, block.size
        outputs = np.arange(first, first + width)
        return cls(encoder, tuple(blocks), outputs, Affine.of(decoder, "decoder"), clip)

    @classmethod
    def from_networkx(
        cls,
        graph: Any,
        encoder: Any = None,
        decoder: Any = None,
        *,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Any] | None = None,
        clip: tuple[float, float] | None = None,
    ) -> "Network":
        """From a `DiGraph` whose edges have a `weight` and, optionally, a `delay`.

        What is not given comes from the graph's attribute of that name. Failing that, `inputs`
        and `outputs` are the nodes without incoming and without outgoing edges, in the graph's
        order, and the encoder and decoder are identities.
        """
        from snn_models.affine.graph import from_graph

        given = {"encoder": encoder, "decoder": decoder, "inputs": inputs, "outputs": outputs}
        parts = from_graph(graph, {**given, "clip": clip}).parts
        kept = {"horizon", "last_spike", "head"} & graph.graph.keys()
        return cls(*parts, **{name: graph.graph[name] for name in kept})

    def to_networkx(self) -> Any:
        """A `DiGraph` on the neurons' numbers, from which `from_networkx` rebuilds the network."""
        from snn_models.affine.graph import to_graph

        graph = to_graph(self)
        graph.graph |= {"horizon": self.horizon, "last_spike": self.last_spike}
        graph.graph |= {"head": self.head} if self.head.steps else {}
        return graph

    def relative_times(self, rows: Floats, ignored: Ints | None = None) -> tuple[Floats, Floats]:
        """Each sample's earliest input time, and all its spike times measured from that.

        The `ignored` input neurons, by default those without a synapse, are never the earliest.
        """
        shift, times = np.empty(len(rows)), np.empty((len(rows), self.n_total))

        def work(part: slice) -> None:
            shift[part] = self._fill_times(rows[part], ignored, times[part])

        in_threads(work, len(rows), self.samples_per_task)
        return shift, times

    def spike_times(self, x: Any) -> Floats:
        """The analytic time of every neuron, [sample, neuron], the input neurons first."""
        shift, times = self.relative_times(self.checked_inputs(x))
        times += shift[:, None]
        return times[0] if np.ndim(x) == 1 else times

    def _outputs(self, rows: Floats) -> Floats:
        shift, times = self.relative_times(rows)
        return self.decode(self.read_times(shift, times) + shift[:, None])

    def read_times(self, shift: Floats, times: Floats) -> Floats:
        """What the decoder reads of the `relative_times`, since each sample's shift."""
        return self._with_last_spikes(times[:, self.outputs], shift)

    def _with_last_spikes(self, times: Floats, shift: Floats) -> Floats:
        if self.last_spike is None:
            return times
        return np.where(np.isinf(times), self.last_spike - shift[:, None], times)

    def _fill_times(self, rows: Floats, ignored: Ints | None, times: Floats) -> Floats:
        """Fill in the [sample, neuron] times since each sample's shift, and return the shifts."""
        ignored = self.unused_inputs if ignored is None else ignored
        inputs = self.encoder(rows)
        shift = earliest(np.delete(inputs, ignored, 1) if len(ignored) else inputs)
        shift = np.zeros(len(rows)) if self.absolute_times else shift
        times[:, : self.n_inputs] = inputs - shift[:, None]
        # A chip's own weights describe that chip, on which a silent neuron sends nothing.
        heard = times if self.last_spike is None or self.absolute_times else times.copy()
        for block, neurons in self.spiking_levels:
            times[:, neurons] = self._level_times(block, heard)
            if heard is not times:
                heard[:, neurons] = self._with_last_spikes(times[:, neurons], shift)
        if self.horizon is not None:
            times[:, self.outputs] = times[:, self.outputs].clip(max=self.horizon)
        return shift

    def decode(self, values: Floats) -> Floats:
        if self.may_stay_silent and np.isinf(values).any():
            raise NetworkError(
                "An output neuron never fires for some samples, and the model does not say what "
                "its decoder then reads. Give --last-spike T (last_spike= in Python), the time at "
                "which a silent neuron counted as firing in training. If that was a fixed time "
                "after the earliest input, use dataclasses.replace(network, horizon=...)."
            )
        return super().decode(values)

    def _level_times(self, block: Sparse, times: Floats) -> Floats:
        return level_times(block, times)[0]

    def __add__(self, other: "Network") -> "Network":
        """The network whose outputs are the sums of the two networks' (Definition 11)."""
        if not isinstance(other, Network):
            return NotImplemented
        if any(term.may_stay_silent or term.horizon for term in (self, other)):
            raise NetworkError("Networks whose neurons can stay silent cannot be added.")
        if self.head.steps or other.head.steps:
            raise NetworkError("Networks that end in a softmax, sigmoid or tanh cannot be added.")
        return Network(*side_by_side(self, other).parts)

    def __radd__(self, other: int) -> "Network":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`


def _layer(form: type[Sparse], weight: Any, delay: Any, first_source: int, width: int) -> Sparse:
    shape = weight.shape if hasattr(weight, "shape") else real_array(weight, "weight").shape
    if len(shape) != 2 or shape[1] != width:
        raise NetworkError(
            f"weight has shape {tuple(shape)}, but {width} neurons feed it. "
            "Matrices are [out, in], as in torch.nn.Linear."
        )
    return form.from_matrix(weight, delay, first_source)
