"""What the mapper did, and where it put the neurons."""

from typing import Any

from mapper.deployment.finetuned import Finetuned
from spikeport.results.records.base import Record


class Clamped(Record):
    weights_changed: float
    """The share of the weights that were clamped."""
    relative_change: float
    """The norm of the change, as a share of the weights' norm."""


class Traffic(Record):
    source: int | None
    """The core that sends, or none for the host."""
    target: int
    """The core that receives."""
    messages: float
    """The messages per sample."""


class Placement(Record):
    cores: int
    """The number of cores in use."""
    chips: int
    """The number of chips in use."""
    cores_per_chip: int
    """The cores that one chip has."""
    cores_per_tile: int
    """The cores that share one tile of the chip's mesh."""
    mesh_height: int | None
    """The height of the mesh in tiles, which are numbered column by column."""
    limits: dict[str, int | None]
    """The limits of one core, by name."""
    shared_kernels: bool | None
    """Whether a convolution's kernel was counted only once for each core."""
    use: tuple[dict[str, int], ...]
    """How much of each limit each core uses."""
    traffic: tuple[Traffic, ...] = ()
    """The messages between the 100,000 busiest pairs of cores."""
    traffic_left_out: int = 0
    """The number of further pairs, which all totals still count."""


class MappingSummary(Record):
    options: dict[str, Any]
    """The options with which the model was mapped."""
    passes: tuple[str, ...]
    """The mapper's fits that helped, and so were kept."""
    calibration: str
    """The name of the calibration data."""
    calibration_samples: int
    """The number of calibration samples."""
    fit_samples: int | None
    """How many of them the fits used."""
    weight_fit_samples: int | None
    """How many of them the fit of the weights used."""
    samples_outside_window: tuple[int, ...]
    """The rows of the calibration data that were too odd to count for the window."""
    neurons: int
    """The chip's neurons in use, with relays and without the inputs."""
    relays: int
    """The neurons that only pass a spike on, in place of a delay."""
    model_neurons: int
    """The neurons of the model, as its author would count them."""
    model_neurons_on_chip: int
    """How many of those run on the chip, and not on the host."""
    synapses: int
    """The synapses on the chip."""
    pruned_synapses: int
    """The model's synapses that were dropped, such as those whose weight rounds to 0."""
    repeated_synapses: int
    """The further synapses that stand in for weights too strong for one."""
    reference_spikes: int
    """The spikes at fixed times that the host sends to clock a ReLU network's levels."""
    reference_synapses: int
    """The synapses that those spikes reach."""
    firing_once: str | None
    """How the chip keeps a neuron from firing a second time."""
    finetuning: tuple[Finetuned, ...] = ()
    """An entry for each run of `finetune`."""
    can_be_finetuned: bool = False
    """Whether `finetune` takes this kind of model on this chip."""
    can_be_streamed: bool = False
    """Whether `--stream` does."""
