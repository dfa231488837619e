"""Why the figures can be trusted, and how to get them again."""

from typing import Literal

from pydantic import Field

from spikeport.results.records.base import Record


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


class RecordingFaults(Record):
    missing_neurons: tuple[int, ...]
    repeated_neurons: tuple[int, ...]
    unrecorded_neurons: int
    empty_samples: int
    wrong_input_spikes: int
    spikes_outside_run: int
    resolution: float
    follows_the_data: bool | None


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


class Provenance(Record):
    versions: dict[str, str]
    network_sha256: str
    samples_sha256: str
    files: dict[str, str] = Field(default={})
    command: str | None = None
