"""The figures of a report. What is unknown or does not apply is `None`, never 0."""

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
    """The opening sentences: what is lost, what it costs, where it pays and what is assumed."""
    profile: str
    """The name of the chip's profile."""
    checked_against: str
    """The simulators or recordings with which that profile was compared."""
    evidence: str | None
    """What stands behind the profile: `silicon`, `maker's code`, `description` or `definition`."""
    model_kind: str
    """`affine spiking network`, `ReLU network` or `spike-train network`."""
    convention: str | None
    """How a spike-train network was run, in words."""
    module_check: str | None = None
    """How a model that was read from a torch module was checked against its forward pass."""
    engine: str
    """The engine that simulated the chip."""
    data: str
    """The name of the data that was scored."""
    task: Task
    """Whether the model classifies or regresses."""
    seed: int
    """The seed of the chip instances and of the choice of calibration samples."""
    samples: int
    """The number of samples that were scored."""
    samples_seen_in_calibration: int
    """How many of the scored samples were also calibration samples."""
    samples_seen_in_training: int | None
    """How many of them `train` also saw. It is unknown for a model that was trained elsewhere."""
    class_names: tuple[str, ...] | None
    """The name of each class, if the model or `--classes` gives it."""
    clamped: Clamped | None
    """What `--weight-bounds` did to a checkpoint from the code of the paper's authors."""
    window: float
    """The window in model time; for a spike-train network, the steps of the longest sample."""
    sample_steps: SampleSteps | None = None
    """For how many steps the samples of a spike-train network ran."""
    input: str | None = None
    """Whether a spike-train network's input was taken as `spikes` or as `currents`."""
    agreement: float | None
    """The share of samples that get the same label from the chip as from the model."""
    agreement_original_decoder: float | None
    """The agreement with the model's own decoder in place of the fitted one."""
    agreement_plain: float | None = None
    """A spike-train network's agreement under `--plain`, on a chip without mismatch or noise."""
    agreement_max_pools: float | None = None
    """A spike-train network's agreement if only its max-pools become the chip's stand-ins."""
    agreement_weight_noise: float | None = None
    """A spike-train network's agreement with itself under 0.1 % of noise on its weights."""
    accuracy: Accuracy
    """The share of samples that get their true label."""
    roc_auc: RocAuc = RocAuc()
    """With yes-or-no labels, the chance that a yes scores above a no."""
    decision: Decision | None = None
    """How outputs became labels."""
    ties: Ties
    """The samples whose best outputs are equal. The lowest class wins a tie."""
    labels: Labels | None
    """Which labels changed, where a sample has one label."""
    deviation: Errors
    """The chip's minus the model's output spike times, in windows, less the chip's known latency. A
    silent output counts as firing at the window's end. A spike-train network has a measure of its
    own."""
    output_error: Errors
    """The chip's minus the model's outputs. `--max-output-error` concerns this."""
    step_error: Errors | None = None
    """The same in each step of a spike-train network, before the readout pools the steps."""
    mse: Mse
    """In regression, the mean squared error against the targets."""
    r2: R2 = R2()
    """In regression, R² against the targets, as a mean over the outputs whose targets vary."""
    unseen: Unseen | None
    """The scores on only those samples that `train` did not see."""
    guessing: Guessing
    """What answers that ignore the input would score on the same targets."""
    silent_chip: SilentChip
    """What the host alone would answer if no neuron fired."""
    levels: tuple[Level, ...]
    """The figures of each level of neurons."""
    window_use: WindowUse
    """How much of the window the model's own spikes need."""
    counts: Counts
    """Spikes and events."""
    neurobench: NeuroBench = NeuroBench()
    """NeuroBench's metrics of a spike-train network. They describe the model, and no chip."""
    timing: Timing
    """How long a sample takes."""
    bottleneck: Bottleneck | None = None
    """What bounds the samples per second, and what would raise them."""
    energy: Energy
    """The estimated energy per sample."""
    price_bases: tuple[str, ...] = ()
    """Whether its energy prices are `published`, `simulated`, `derived`, `assumed` or `user`."""
    baseline: Baseline = Baseline()
    """A ReLU network on the host alone, which the chip's energy is compared with."""
    fewer_steps: FewerSteps | None = None
    """The trial at a quarter of the steps, on which the advice to tune rests."""
    early_stop: EarlyStop | None
    """What a run would cost if it ended at its last output spike. A stream has no such figure."""
    placement: Placement | None
    """How the neurons were spread over the cores."""
    chips: Chips | None
    """How the scores spread over the random instances of an analog chip."""
    mapping: MappingSummary
    """What the mapper did."""
    proof: Proof | None
    """Proven bounds on the spike times, for every chip within the profile's tolerances."""
    no_proof: str | None
    """Why this network has no proof."""
    budget: Budget | None = None
    """With `--explain`, where the error comes from."""
    recorded: RecordingFaults | None = None
    """With `--recorded`, what is amiss in the recording."""
    cross_check: CrossCheck
    """Whether a second simulator gives the same spikes as our engine."""
    expect: Expectation | None
    """With `--expect`, whether we compute the same outputs as your own framework."""
    failures: tuple[str, ...] = ()
    """The tolerances that were broken."""
    warnings: tuple[str, ...] = ()
    """Every reason to doubt the figures."""
    version: str
    """The version of Spikeport."""
    provenance: Provenance
    """What is needed to repeat the run."""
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
