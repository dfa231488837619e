"""How a chip's spikes stand for what a model computes. Each kind of model has its own `Coding`."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hardware_profiles import Profile
from mapper.errors import MappingError
from mapper.options import Options
from simulator import Program, Spikes
from simulator.program import Clock
from snn_base import spike_times
from snn_base.values import Floats, Ints, Mask, Value, frozen_floats, frozen_ints
from snn_models.model import Model


class Words(NamedTuple):
    """What a report says in the terms of one kind of model. Braces take the report's figures."""

    kind: str
    window: str
    level_columns: tuple[str, ...]  # the figures that tell how well each level fares
    left_out: str  # follows the numbers of the samples that calibration left out
    silent_chip: str  # why a chip that never fired could still be right
    firing_once: str | None
    few_samples: str = "the window may be too short and {fits}"
    spikes: str = "{silent} silent outputs, {repeated} repeated"
    deviation: str = (
        "Deviation is deployed minus analytic spike time, in windows, after the chip's known "
        "latency is taken out. A silent output counts as firing at the window's end."
    )


class Analytic(NamedTuple):
    """What the model does on some samples."""

    outputs: Floats
    shift: Floats  # [sample] the time that the host takes off the inputs
    read: Floats  # [sample, output neuron] what a faultless chip gives the decoder, less the shift
    activity: Any  # of all its neurons, in the form that its coding compares


class Differences(NamedTuple):
    """The chip against the model, in windows. Arrays are [sample, spiking neuron of the model]."""

    needed: Floats  # the time of the model's last spike
    errors: Floats  # NaN where there is nothing to compare
    silent: Mask  # on the chip
    outside: Mask  # the model's own neuron lies past the window
    # The spikes of both, for the figures: one time each, or `Sequences`.
    analytic: Any
    deployed: Any
    analytic_counts: Floats | None = None  # if a neuron may fire any number of times
    # If a readout pools them: the model's and the chip's `Sequences` of the output neurons.
    unpooled: tuple[Any, Any] | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Coding(Value, ABC):
    """The model's time t is the chip time t · time_scale + lags[n] for neuron n.

    Here t counts from the sample's *shift*, a time that the host takes off and adds back.
    """

    KINDS: ClassVar[dict[str, type["Coding"]]] = {}  # by the name that stored files have
    name: ClassVar[str]
    words: ClassVar[Words]

    window: float  # in the model's time
    clock: Clock
    lags: Floats
    outputs: Ints
    references: int = 0  # further input neurons, which fire at their lags in every sample

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Coding.KINDS[cls.name] = cls

    def __post_init__(self) -> None:
        self._set(lags=frozen_floats(self.lags, "lags", 1))
        self._set(outputs=frozen_ints(self.outputs, "outputs"), window=float(self.window))
        if self.references < 0:
            raise MappingError(f"The host cannot send {self.references} reference spikes.")
        if not 0 < self.window < np.inf:
            raise MappingError(f"The window is {self.window}; it must be positive and finite.")

    @property
    @abstractmethod
    def n_features(self) -> int: ...

    @property
    @abstractmethod
    def n_inputs(self) -> int:
        """The chip's input neurons."""

    @property
    def n_read(self) -> int:
        """The values that the decoder gets."""
        return len(self.outputs)

    @property
    @abstractmethod
    def macs(self) -> int:
        """Its multiply-adds per sample."""

    @property
    def answers(self) -> int:
        """How often the decoder runs per sample."""
        return 1

    @property
    def carry_over(self) -> bool:
        """Whether each sample starts from the state in which the one before left the chip."""
        return False

    @property
    def sample_seconds(self) -> float | None:
        """How long a sample of the full window lasts in the world, if its data says."""
        return None

    @property
    def convention(self) -> str | None:
        """How the model was run, where its file left that open."""
        return None

    def levels_on_chip(self, levels: int) -> range:
        """Of the model's spiking `levels`, from 0. The host runs any others."""
        return range(levels)

    def compared_outputs(self, network: Model) -> Ints:
        """The model's neurons that the headline deviation covers."""
        return network.outputs

    def as_fed(self, network: Model) -> Model:
        """The model, bound to what calibration chose about its input."""
        return network

    def input_image(self, network: Any) -> Ints | None:
        """The input neurons as [channel, row, column], if they are an image's pixels."""
        shape = (network and network.input_shape) or ()
        if len(shape) not in (2, 3) or np.prod(shape) != self.n_inputs - self.references:
            return None
        image = np.moveaxis(np.arange(np.prod(shape)).reshape(shape), network.channel_axis or 0, 0)
        return image.reshape(-1, *image.shape[-2:])

    def in_pieces(self, rows: Any) -> bool:
        """Whether `rows` are one long recording that it can take a piece at a time."""
        return False

    def changes_for(self, rows: Any) -> dict[str, Any]:
        """What the deployment must change in order to take these samples."""
        return {}

    @property
    def time_scale(self) -> float:
        """Chip time per unit of the model's time."""
        return self.clock.window / self.window

    def fitted(self, fit_samples: int | None) -> bool:
        """Whether the calibration samples shaped more than the window."""
        return True

    def needs_samples(self, options: Options, profile: Profile) -> bool:
        """Whether a mapping with these options gains from more calibration samples."""
        return not (options.plain and options.window)

    def window_needed(self, used: float) -> float:
        """The share of the window to which --window could cut it, if samples use only `used`."""
        return 1.0

    def scales_pixels(self, accuracy: float) -> bool:
        """Whether a model that scores this on raw pixels is likely to scale them itself."""
        return False

    @abstractmethod
    def encode(self, rows: Any) -> tuple[Floats, Any]:
        """Each sample's shift, and its input spikes in chip time."""

    def encode_all(self, rows: Any, network: Any, analytic: Analytic) -> tuple[Floats, Any]:
        """As `encode`, but sooner: on threads, or from what the model's encoder already gave."""
        return self.encode(rows)

    @abstractmethod
    def read(self, spikes: Spikes) -> Floats:
        """[sample, output neuron] what the decoder gets, less the shift."""

    @property
    @abstractmethod
    def silence(self) -> float:
        """What the decoder reads for a neuron that has not fired."""

    @abstractmethod
    def analytic(self, network: Any, rows: Any) -> Analytic:
        """The model's side of every comparison."""

    def analytic_key(self) -> Hashable | None:
        """Codings with equal keys give the same `analytic`; `None` promises nothing."""
        return None

    @abstractmethod
    def compare(self, analytic: Analytic, spikes: Spikes, neurons: Ints) -> Differences:
        """`neurons` are the chip's numbers of the model's spiking neurons."""

    @abstractmethod
    def saved(self, analytic: Analytic, shift: Floats, spikes: Spikes) -> dict[str, Any]:
        """Its arrays in `spikes.npz`."""

    @abstractmethod
    def expectations(self, network: Any) -> dict[str, Any]:
        """What every answer is checked against. A deployment may lack its `network`."""

    def decoder_inputs(self, shift: Floats, spikes: Spikes) -> Floats:
        return (self.read(spikes).T + shift).T

    def silence_since(self, shift: Floats) -> Any:
        """What is read for a silent neuron: one value for all, or a row for each sample."""
        return self.silence

    @abstractmethod
    def output_spikes(self, run: Analytic | Spikes) -> Any:
        """Of a model or a chip, in the form that `deviation` takes."""

    @abstractmethod
    def deviation(self, wanted: Any, found: Any) -> Floats:
        """[sample, neuron] in windows; NaN where there is nothing to compare."""

    def check(self, program: Program) -> None:
        """Refuse a program whose spikes it cannot read."""

    def clipped(self, network: Any, analytic: Analytic) -> Ints | None:
        """[sample, level] the values that no spike can stand for, if it has such a limit."""
        return None

    def noisy(self, network: Any, share: float, seed: int) -> Model | None:
        """The model with noise on its weights, if any small change makes its spikes drift apart."""
        return None

    def approximation(self, network: Any) -> Model | None:
        """The model with the spiking neurons that replace its max-pools on the chip, if any do."""
        return None

    def can_tie(self, network: Model, analytic: Analytic) -> bool:
        """Whether the model's outputs can be exactly equal, which a fitted decoder would spoil."""
        return False

    def model_times(self, chip_times: Floats, neurons: Ints | slice) -> Floats:
        """First spikes of `neurons` in the model's time since the shift: `inf` past the window."""
        times = (
            chip_times[:, neurons] if isinstance(neurons, slice) else chip_times.take(neurons, 1)
        )
        return spike_times.model_times(self, times, self.lags[neurons])
