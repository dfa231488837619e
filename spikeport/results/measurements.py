"""The figures of a report. `docs/report.md` defines every key; unknown is `None`, never 0."""

from typing import Any

from pydantic import Field

from snn_models.origin import Task
from spikeport.results.records.answers import (
    R2,
    Accuracy,
    Chips,
    Decision,
    Guessing,
    Labels,
    Mse,
    RocAuc,
    SilentChip,
    Ties,
    Unseen,
)
from spikeport.results.records.base import Record
from spikeport.results.records.bottleneck import Bottleneck
from spikeport.results.records.budget import Budget
from spikeport.results.records.checks import (
    CrossCheck,
    Expectation,
    Proof,
    Provenance,
    RecordingFaults,
)
from spikeport.results.records.energy import Baseline, EarlyStop, Energy, FewerSteps
from spikeport.results.records.mapping import Clamped, MappingSummary, Placement
from spikeport.results.records.neurobench import NeuroBench
from spikeport.results.records.spikes import Counts, Errors, Level, WindowUse
from spikeport.results.records.timing import SampleSteps, Timing


class Measurements(Record):
    verdict: str = ""
    profile: str
    checked_against: str
    evidence: str | None
    model_kind: str
    convention: str | None
    module_check: str | None = None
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
    agreement_max_pools: float | None = None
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
    r2: R2 = R2()
    unseen: Unseen | None
    guessing: Guessing
    silent_chip: SilentChip
    levels: tuple[Level, ...]
    window_use: WindowUse
    counts: Counts
    neurobench: NeuroBench = NeuroBench()
    timing: Timing
    bottleneck: Bottleneck | None = None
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
    signals: Any = Field(None, exclude=True, repr=False)
    histogram: Any = Field(None, exclude=True, repr=False)
    neuron_deviations: Any = Field(None, exclude=True, repr=False)

    @property
    def instances(self) -> int:
        """The chip instances that the figures cover."""
        return self.chips.count if self.chips else 1
