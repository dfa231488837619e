"""What validation may ask of any kind of model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from snn_base.compiled import in_threads
from snn_base.head import Head, Rule
from snn_base.projections import Projection, level_slices
from snn_base.values import Floats, Ints, NetworkError, Value, real_array, require_finite
from snn_models.ends import Affine, clipped
from snn_models.origin import Clamping, Names, TrainingRecord

LAYOUTS = ("channels-first", "channels-last")

_SAMPLES_PER_TASK = 128
# A task of a very large network takes fewer samples, to hold about this many neurons' values.
_VALUES_PER_TASK = 1_000_000


class Graph(Value, ABC):
    """Neurons are numbered level by level, the input neurons first.

    `levels[k]` holds the synapses into level k + 1, and `outputs` lists the neurons whose values
    the decoder reads, in its order.
    """

    levels: Sequence[Projection]
    outputs: Ints
    decoder: Affine

    @cached_property
    def level_slices(self) -> tuple[slice, ...]:
        """The neurons of each level; level 0 is the input neurons."""
        return level_slices(self.n_inputs, self.levels)

    @property
    @abstractmethod
    def n_inputs(self) -> int:
        """The input neurons."""

    @property
    def n_features(self) -> int:
        """The number of values in one sample."""
        return self.n_inputs

    @property
    def takes_spikes(self) -> bool:
        """Whether the features are spike times, in which `inf` is silence."""
        return False

    @property
    def n_total(self) -> int:
        return self.level_slices[-1].stop

    @property
    def n_neurons(self) -> int:
        """The number of spiking neurons, without the input neurons."""
        return self.n_total - self.n_inputs

    @property
    def n_synapses(self) -> int:
        """The number of synapses."""
        return sum(int(level.fan_in.sum()) for level in self.levels)

    def __repr__(self) -> str:
        sizes = ", ".join(str(level.stop - level.start) for level in self.level_slices)
        shape = f"{self.n_features} features, levels [{sizes}], {self.decoder.n_out} out"
        return f"{type(self).__name__}({shape})"


class Model(Graph):
    """A graph that computes outputs. A `Coding` in the mapper says how spikes stand for it."""

    clip: tuple[float, float] | None = None
    head: Head = Head()
    macs: int | None = None  # its multiply-adds, if a host could run it without any chip
    signed = False  # its weights may be negative
    training: TrainingRecord | None = None
    clamping: Clamping | None = None
    input_shape: tuple[int, ...] | None = None  # of one sample, where its layout matters
    channel_axis: int | None = None  # the first or the last of `input_shape`, if that is known
    parameters: int | None = None  # as its layers were written, if reading folded them
    warnings: tuple[str, ...] = ()  # warnings about how it was read
    checked: str | None = None  # how it was compared with the module that it was read from
    no_proof: str | None = None  # why its spike times cannot be enclosed
    carry_over: bool = False  # its state is not cleared between samples
    default_profile = "lif"

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return self.head.n_outputs(self.decoder.n_out)

    @property
    def rule(self) -> Rule:
        """How its outputs become labels."""
        return self.head.rule(self.n_outputs)

    @property
    def takes_features(self) -> bool:
        """Whether a sample is plain values, which an ordinary network could read too."""
        return not any(self.expectations.values())

    @property
    def expectations(self) -> dict[str, Any]:
        """What its samples are checked as."""
        return {"spike_times": self.takes_spikes}

    @property
    def class_names(self) -> Names | None:
        """The name of each class, if the model knows them."""
        return self.head.classes or (self.training.class_names if self.training else None)

    @property
    def softmax(self) -> str | None:
        return self.head.softmax

    def rival_readings(self) -> Iterator[tuple[str, "Model"]]:
        """Other models that its file could mean, each with the flags that select it."""
        return iter(())

    def rounded_otherwise(self, share: float, seed: int) -> "Model | None":
        """If it rounds its values: as another implementation might, whose errors are `share`."""
        return None

    def in_real_units(self, outputs: Any) -> Any:
        """The real values that outputs stand for, if its file gives integers and these are some."""
        return outputs

    def check_units(self, samples: Any) -> None:
        """Refuse samples that cannot be in the units that the model takes."""

    @property
    def fewer_inputs(self) -> str | None:
        """How to train, for a chip with too few input channels. `None` if no way is sure."""
        return "on the spikes of fewer neurons" if self.takes_spikes else "with fewer --inputs"

    @property
    def neurons_by_level(self) -> list[int]:
        """The neurons that its author would count."""
        return [level.size for level in self.levels]

    @property
    def level_names(self) -> tuple[str | None, ...]:
        """The user's own name for each spiking level."""
        return (None,) * len(self.levels)

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of non-zero parameters."""

    @property
    @abstractmethod
    def depth(self) -> int:
        """The length of the longest path."""

    @abstractmethod
    def _outputs(self, rows: Floats) -> Floats:
        """Of a few checked samples."""

    def decode(self, values: Floats) -> Floats:
        """From what the output neurons compute, such as their times or their activations."""
        return self.head(clipped(self.decoder(values), self.clip))

    def __call__(self, x: Any) -> Floats:
        """The model's own outputs, for one sample or a batch of samples."""
        rows = self.checked_inputs(x)
        outputs = np.empty((len(rows), self.n_outputs))

        def work(part: slice) -> None:
            outputs[part] = self._outputs(rows[part])

        in_threads(work, len(rows), self.samples_per_task)
        return outputs[0] if np.ndim(x) == 1 else outputs

    @property
    def samples_per_task(self) -> int:
        return min(_SAMPLES_PER_TASK, 1 + _VALUES_PER_TASK // self.n_total)

    def in_layout(self, x: Any, layout: str | None = None) -> tuple[Any, str | None]:
        """Samples with their channels where the model has them, and a warning if that is a guess.

        `layout`, one of `LAYOUTS`, says where `x` has its channels, also within flat rows.
        """
        own, shapes = self._layouts()
        given = _squeezed(x.shape[1:])
        fitting = [name for name in shapes if len(given) < 2 or given == _squeezed(shapes[name])]
        if not fitting or math.prod(given) != self.n_features:
            return _in_shape(x, self.input_shape), None
        if layout is not None and layout not in fitting:
            raise NetworkError(
                f"The samples have shape {x.shape[1:]}, which for this network is {fitting[0]}, "
                f"but --layout is {layout}. Leave it out."
            )
        if (taken := layout or (own if own in fitting else fitting[0])) != own:
            ends = (1, -1) if taken == LAYOUTS[0] else (-1, 1)
            return np.moveaxis(x.reshape(len(x), *shapes[taken]), *ends), None
        if layout or len(fitting) == 1:
            return x, None
        (other,) = set(LAYOUTS) - {own}
        return x, (
            f"Samples of shape {x.shape[1:]} do not show where their channels are. They were read "
            f"as {own}, in the network's shape {self.input_shape}. If they are {other}, give "
            f"--layout {other}; if not, --layout {own} ends this warning."
        )

    def _layouts(self) -> tuple[str, dict[str, tuple[int, ...]]]:
        """The model's own layout, and a sample's shape in each layout, if the two differ."""
        sizes, axis = list(self.input_shape or ()), self.channel_axis
        if axis is None and len(sizes) > 2:  # an image has fewer channels than rows or columns
            axis = 0 if sizes[0] <= sizes[-1] else -1
        if axis is None or (channels := sizes.pop(axis)) in (1, self.n_features):
            return LAYOUTS[0], {}
        shapes = ((channels, *sizes), (*sizes, channels))
        return LAYOUTS[axis != 0], dict(zip(LAYOUTS, shapes, strict=True))

    def checked_inputs(self, x: Any) -> Floats:
        """`x` as finite [sample, feature] rows; images are flattened."""
        array = real_array(x, "x")
        rows = self.in_layout(np.atleast_2d(array))[0]
        if math.prod(rows.shape[1:]) != self.n_features:
            raise NetworkError(
                f"x has shape {array.shape}, but the network takes {self.n_features} features. "
                "Give one row per sample."
            )
        require_finite(np.where(rows == np.inf, 0, rows) if self.takes_spikes else rows, "x")
        return rows.reshape(len(rows), self.n_features)


def _in_shape(x: Any, shape: tuple[int, ...] | None) -> Any:
    """Without a known channel axis, the first or last axis moves if that gives the shape."""
    given, wanted = _squeezed(x.shape[1:]), _squeezed(shape or ())
    if min(len(given), len(wanted)) < 2 or given == wanted or math.prod(given) != math.prod(wanted):
        return x
    for source, destination in ((-1, 1), (1, -1)):
        moved = np.moveaxis(x.reshape(len(x), *given), source, destination)
        if moved.shape[1:] == wanted:
            return moved
    raise NetworkError(
        f"The samples have shape {x.shape[1:]}, but the network takes {shape}. Give them in "
        "that layout."
    )


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
