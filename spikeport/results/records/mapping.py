"""What the mapper did, and where it put the neurons."""

from typing import Any

from mapper.deployment.finetuned import Finetuned
from spikeport.results.records.base import Record


class Clamped(Record):
    weights_changed: float
    relative_change: float


class Traffic(Record):
    source: int | None  # `None` is the host
    target: int
    messages: float


class Placement(Record):
    cores: int
    chips: int
    cores_per_chip: int
    cores_per_tile: int
    mesh_height: int | None  # in tiles, which are numbered column by column
    limits: dict[str, int | None]
    shared_kernels: bool | None
    use: tuple[dict[str, int], ...]
    traffic: tuple[Traffic, ...] = ()
    traffic_left_out: int = 0  # the least busy pairs of cores, which all totals still count


class MappingSummary(Record):
    options: dict[str, Any]
    passes: tuple[str, ...]
    calibration: str
    calibration_samples: int
    fit_samples: int | None
    weight_fit_samples: int | None
    samples_outside_window: tuple[int, ...]
    neurons: int
    relays: int
    model_neurons: int
    model_neurons_on_chip: int
    synapses: int
    pruned_synapses: int
    repeated_synapses: int
    reference_spikes: int
    reference_synapses: int
    firing_once: str | None
    finetuning: tuple[Finetuned, ...] = ()
    can_be_finetuned: bool = False
    can_be_streamed: bool = False
