"""The figures of a report. `docs/report.md` defines every key; unknown is `None`, never 0."""

from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from snn_base.values import Floats, Ints
from snn_models.origin import Task as Task

ITSELF = "the model itself"  # the name of the baseline that a ReLU network has by default


class Record(BaseModel):
    """Immutable results, read as attributes or by key."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    def __getitem__(self, key: str) -> Any:
        if key not in type(self).model_fields:
            raise KeyError(key)
        return getattr(self, key)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)


class Errors(Record):
    max: float | None = None
    rms: float | None = None
    bias: float | None = None


class Accuracy(Record):
    analytic: float | None = None
    deployed: float | None = None
    analytic_interval: tuple[float, float] | None = None
    deployed_interval: tuple[float, float] | None = None


class Mse(Record):
    analytic: float | None = None
    deployed: float | None = None


class RocAuc(Record):
    analytic: float | None = None
    deployed: float | None = None


class Decision(Record):
    """How outputs become labels."""

    rule: str
    threshold: float | None
    label_agreement: float | None  # multi-label: the share of single yes-or-no answers kept


class Ties(Record):
    analytic: int | None = None
    deployed: int | None = None


class Unseen(Record):
    """The scored samples that training did not see."""

    samples: int
    agreement: float | None = None
    accuracy: Accuracy = Accuracy()
    mse: Mse = Mse()


class Change(Record):
    """Classes are given by the number of their output."""

    sample: int
    chip: int = 0  # the instance, from 0
    label: int | None
    analytic: int
    deployed: int


class Labels(Record):
    """Each sample counts once for each chip instance."""

    instances: int = 1
    changed: int
    changes: tuple[Change, ...]
    confusion: tuple[tuple[int, ...], ...] | None  # the columns are the deployed classes
    confusion_rows: Literal["label", "analytic"]


class Guessing(Record):
    """What answers that ignore the input would score on the same targets."""

    accuracy: float | None = None
    mse: float | None = None


class SilentChip(Record):
    """The host alone: what the decoder gives if no neuron fires."""

    agreement: float | None
    output_error_rms: float
    unexplained: float | None  # that error's standard deviation, over the analytic outputs'


class Clamped(Record):
    weights_changed: float
    relative_change: float


class Level(Record):
    level: int
    name: str | None
    clipped: float | None
    analytic_spikes: float | None
    neurons: int
    deviation: Errors
    spikes: float | None = None
    silent: float | None
    repeated: float | None = None
    outside_window: float
    synaptic_events: float | None = None
    neuron_updates: float | None = None
    messages: float | None = None
    hops: float | None = None
    latency: float | None = None
    energy_lower_bound_joules: float | None = None


class Counts(Record):
    input_spikes: float
    spikes: float | None
    silent: float
    repeated: float | None
    synaptic_events: float | None
    neuron_updates: float | None
    active_updates: float | None
    messages: float | None
    hops: float | None
    overflows: float | None
    uncleared: float | None = None
    clipped: float | None
    peak_core_events: int | None
    peak_core_packets: int | None
    peak_input_spikes: int | None
    host_macs: int


class Energy(Record):
    """Per sample. `joules` and its `parts` are the chip's."""

    joules: float | None = None
    lower_bound_joules: float | None = None
    parts: dict[str, float | None] = {}
    range_joules: tuple[float, float] | None = None
    whole_chip_joules: float | None = None
    static_watts: float | None = None
    whole_chip_static_watts: float | None = None
    host: str | None = None
    multiply_add_joules: float | None = None
    host_joules: float | None = None
    system_joules: float | None = None
    system_lower_bound_joules: float | None = None
    # At the user's rate, with whole chips powered between samples.
    at_rate_joules: float | None = None
    at_rate_lower_bound_joules: float | None = None
    at_rate_system_joules: float | None = None


class OnHost(Record):
    """Both sides at one host's price: that host alone, and the chip together with it."""

    name: str
    real: bool  # a whole processor, not its arithmetic alone
    multiply_add_joules: float
    joules: float
    system_joules: float | None


class Baseline(Record):
    """A ReLU network on the host alone."""

    name: str | None = None
    macs: int | None = None
    joules: float | None = None
    accuracy: float | None = None
    mse: float | None = None
    measured: bool = False  # whether `joules` is the user's own measurement
    break_even_macs: float | None = None
    break_even_joules_per_mac: float | None = None
    break_even_rate: float | None = None  # samples per second, with whole chips powered
    hosts: tuple[OnHost, ...] = ()  # the built-in ones, cheapest first
    accepted: bool = True  # whether `--baseline` can read this model's samples
    verdict: str = ""


class FewerSteps(Record):
    """One trial of what `tune` could save."""

    steps: int
    samples: int
    agreement: float
    energy: Energy


class EarlyStop(Record):
    time_saved: float
    synaptic_events: float
    neuron_updates: float | None
    energy: Energy


class Timing(Record):
    steps: int | None
    run_steps: int | None
    run_seconds: float | None
    latency_seconds: float | None
    reset_steps: int | None
    reset_seconds: float | None
    samples_per_second: float | None
    streamed: bool = False
    carried_over: bool = False
    period_steps: int | None = None
    period_seconds: float | None = None
    range_samples_per_second: tuple[float, float] | None = None  # down to a measured slow reset
    rate: float | None = None  # the user's samples per second
    keeps_up: bool | None = None


class SampleSteps(Record):
    """The lengths that were run."""

    min: int
    mean: float
    max: int

    def __str__(self) -> str:
        spread = f"{self.min:,} to {self.max:,} (on average {self.mean:,.1f})"
        return spread if self.min < self.max else f"{self.max:,}"


class WindowUse(Record):
    mean: float
    max: float
    samples_past: int
    spikes_outside: float


class Traffic(Record):
    source: int | None  # `None` is the host
    target: int
    messages: float


class Placement(Record):
    cores: int
    chips: int
    limits: dict[str, int | None]
    shared_kernels: bool | None
    use: tuple[dict[str, int], ...]
    traffic: tuple[Traffic, ...] = ()
    traffic_left_out: int = 0  # the least busy pairs of cores, which all totals still count


class Spread(Record):
    mean: float
    std: float | None
    min: float
    max: float
    values: tuple[float, ...]


class Chips(Record):
    count: int
    calibrated_per_chip: bool
    agreement: Spread | None
    accuracy: Spread | None
    mse: Spread | None = None
    output_error_rms: Spread


class CrossCheck(Record):
    verdict: Literal["agrees", "disagrees", "skipped"]
    against: str = "Brian2"
    samples: int = 0
    steps: int | None = None
    max_difference: float | None = None
    tolerance: float | None = None

    @property
    def finding(self) -> str:
        return f"{self.against[:1].upper()}{self.against[1:]} {self.verdict}"


class Expectation(Record):
    matches: bool
    max_difference: float
    samples_differing: int
    samples_unstable: int  # they differ too, but no more than rounding makes them
    matching: tuple[str, ...]  # the flags of other conventions that do match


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
    synapses: int
    pruned_synapses: int
    repeated_synapses: int
    reference_spikes: int
    reference_synapses: int
    firing_once: str | None


class PaperBounds(Record):
    weight_error: float
    theorem_13_lipschitz: float
    theorem_13_output: float | None
    proposition_14_windows: float | None
    theorem_18_output: float | None


class Proof(Record):
    weight_tolerance: float
    input_radius: float
    sigmas: float | None
    labels_safe: float | None
    spikes_bounded: float
    width_mean: float | None
    width_max: float | None
    output_width_mean: float
    output_width_max: float
    spikes_outside: int
    gaps: tuple[str, ...]
    paper: PaperBounds


class Effect(Record):
    """One cause of error, alone. Everything is `None` where the deployment does not have it."""

    name: str
    share: float | None = None
    deviation_rms: float | None = None
    deviation_max: float | None = None
    output_error_rms: float | None = None
    labels_changed: float | None = None


class Culprit(Record):
    level: int
    neuron: int
    deviation_rms: float
    share: float


class Budget(Record):
    effects: tuple[Effect, ...]
    interaction: Effect
    largest: str | None
    first_level: int | None
    neurons: tuple[Culprit, ...]
    advice: str


class RecordingFaults(Record):
    missing_neurons: tuple[int, ...]
    repeated_neurons: tuple[int, ...]
    unrecorded_neurons: int
    empty_samples: int
    wrong_input_spikes: int
    spikes_outside_run: int
    resolution: float
    follows_the_data: bool | None


class Provenance(Record):
    versions: dict[str, str]
    network_sha256: str
    samples_sha256: str
    files: dict[str, str] = {}
    command: str | None = None


@dataclass(frozen=True, eq=False)
class Example:
    """One sample's spikes and potentials, in windows, for the figures."""

    sample: int
    chip: int
    first_neuron: int  # the number of the first spiking neuron, from which the arrays count
    analytic: Floats
    deployed: Floats
    outputs: Ints
    bounds: tuple[Floats, Floats] | None  # of the output neurons
    level_ends: tuple[int, ...]
    trace_neurons: Ints
    trace_times: Floats  # [time, traced neuron]
    potentials: Floats


@dataclass(frozen=True, eq=False)
class TrainsExample:
    """One sample's spikes, as a row of steps and a row of neurons."""

    sample: int
    chip: int
    steps: int
    level_ends: tuple[int, ...]
    level_names: tuple[str | None, ...]
    analytic: Ints
    deployed: Ints


@dataclass(frozen=True, eq=False)
class Histogram:
    """Output spikes by the size of their deviation, in windows."""

    edges: Floats
    early: Ints
    late: Ints
    exact: int


class Measurements(Record):
    verdict: str = ""
    profile: str
    checked_against: str
    evidence: str | None
    model_kind: str
    convention: str | None
    engine: str
    data: str
    task: Task
    seed: int
    samples: int
    samples_seen_in_calibration: int
    samples_seen_in_training: int | None
    class_names: tuple[str, ...] | None
    clamped: Clamped | None
    window: float
    sample_steps: SampleSteps | None = None
    input: str | None = None  # "spikes" or "currents", for a spike-train network
    agreement: float | None
    agreement_original_decoder: float | None
    agreement_plain: float | None = None
    agreement_weight_noise: float | None = None
    accuracy: Accuracy
    roc_auc: RocAuc = RocAuc()
    decision: Decision | None = None
    ties: Ties
    labels: Labels | None
    deviation: Errors
    output_error: Errors
    step_error: Errors | None = None  # of the outputs in each step, before a readout pools them
    mse: Mse
    unseen: Unseen | None
    guessing: Guessing
    silent_chip: SilentChip
    levels: tuple[Level, ...]
    window_use: WindowUse
    counts: Counts
    timing: Timing
    energy: Energy
    price_bases: tuple[str, ...] = ()
    baseline: Baseline = Baseline()
    fewer_steps: FewerSteps | None = None
    early_stop: EarlyStop | None
    placement: Placement | None
    chips: Chips | None
    mapping: MappingSummary
    proof: Proof | None
    no_proof: str | None
    budget: Budget | None = None
    recorded: RecordingFaults | None = None
    cross_check: CrossCheck
    expect: Expectation | None
    failures: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    version: str
    provenance: Provenance
    # Arrays and wording, which stay out of the JSON.
    words: Any = Field(None, exclude=True, repr=False)  # the coding's
    spikes: Any = Field(None, exclude=True, repr=False)
    example: Any = Field(None, exclude=True, repr=False)
    histogram: Any = Field(None, exclude=True, repr=False)
    neuron_deviations: Any = Field(None, exclude=True, repr=False)

    @property
    def instances(self) -> int:
        """The chip instances that the figures cover."""
        return self.chips.count if self.chips else 1
