"""Why the figures can be trusted, and how to get them again."""

from typing import Literal

from pydantic import Field

from spikeport.results.records.base import Record


class CrossCheck(Record):
    verdict: Literal["agrees", "disagrees", "skipped"]
    """The outcome. If it disagrees, the command exits with status 4."""
    against: str = "Brian2"
    """What the engine was checked against."""
    samples: int = 0
    """The number of samples that both ran."""
    steps: int | None = None
    """The steps per window that Brian2 took."""
    max_difference: float | None = None
    """The largest difference between their spike times, in windows."""
    tolerance: float | None = None
    """The largest difference that is allowed, in windows."""

    @property
    def finding(self) -> str:
        return f"{self.against[:1].upper()}{self.against[1:]} {self.verdict}"


class Expectation(Record):
    matches: bool
    """Whether your outputs match those of the model as we read it."""
    max_difference: float
    """The largest difference between them."""
    samples_differing: int
    """The number of samples whose outputs differ."""
    samples_unstable: int
    """The number of further samples that differ no more than rounding alone makes them."""
    matching: tuple[str, ...]
    """The flags of other conventions that do match."""


class RecordingFaults(Record):
    missing_neurons: tuple[int, ...]
    """Neurons that fire in our simulation, but never in the recording."""
    repeated_neurons: tuple[int, ...]
    """Neurons that should fire once, but fire more often."""
    unrecorded_neurons: int
    """The number of neurons that the recording does not cover."""
    empty_samples: int
    """The number of samples without any spike."""
    wrong_input_spikes: int
    """The number of recorded input spikes that differ from those that the host would send."""
    spikes_outside_run: int
    """The number of spikes before the start or after the end of a run."""
    resolution: float
    """How far the file's precision may have moved a spike, in windows."""
    follows_the_data: bool | None
    """Whether the recorded output spikes vary with the samples as the simulated ones do."""


class PaperBounds(Record):
    weight_error: float
    """The relative error of the weights that these bounds assume."""
    theorem_13_lipschitz: float
    """The most that the outputs move per unit of change in the inputs."""
    theorem_13_output: float | None
    """The most that the outputs move within `--input-radius`."""
    proposition_14_windows: float | None
    """The most that this error of the weights moves a spike, in windows."""
    theorem_18_output: float | None
    """The most that it moves the outputs."""


class Proof(Record):
    weight_tolerance: float
    """The relative error in each weight that the bounds also cover."""
    input_radius: float
    """The change in each feature that they also cover."""
    sigmas: float | None
    """How many standard deviations of an analog chip's faults they cover."""
    labels_safe: float | None
    """The share of samples that get the model's label on every such chip."""
    spikes_bounded: float
    """The share of output spikes that have a finite upper bound."""
    width_mean: float | None
    """The mean distance between those spikes' two bounds, in windows."""
    width_max: float | None
    """The largest such distance."""
    output_width_mean: float
    """The mean distance between the two bounds on the outputs."""
    output_width_max: float
    """The largest such distance."""
    spikes_outside: int
    """The number of simulated or recorded spikes that lie outside their bounds."""
    gaps: tuple[str, ...]
    """What the proof does not cover here, in words."""
    paper: PaperBounds
    """The far wider bounds of Neuman, Dold and Petersen, which hold for all inputs at once."""


class Provenance(Record):
    versions: dict[str, str]
    """The versions of Spikeport and of the packages that it ran on."""
    network_sha256: str
    """A hash of the model."""
    samples_sha256: str
    """A hash of the scored samples."""
    files: dict[str, str] = Field(default={})
    """A hash of each file that was read."""
    command: str | None = None
    """The command that repeats the run."""
