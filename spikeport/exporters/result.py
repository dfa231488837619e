"""What `export` reports, and keeps as export.json."""

from spikeport.results import terminal
from spikeport.results.records.base import Record
from spikeport.results.records.spikes import Errors
from spikeport.results.wording import errors, number, percent


class Count(Record):
    theirs: float
    """The count of the other simulator, in a mean sample."""
    ours: float
    """The count in our reports."""


class Verification(Record):
    """Deviations are in windows. They cover the output neurons, and in a spike-train network all
    that the chip runs."""

    simulator: str
    """The simulator that ran the export."""
    data: str
    """The name of the data that it ran."""
    samples: int
    """The number of samples."""
    from_engine: Errors
    """How far its spikes are from those of our engine."""
    from_analytic: Errors
    """How far they are from those of the model."""
    agreement_with_engine: float | None
    """The share of samples that get the same label as from our engine."""
    agreement: float | None
    """The share that get the same label as from the model."""
    repeated_spikes: int | None
    """The spikes after a neuron's first, in a network whose neurons should fire once."""
    same_spike_counts: bool
    """Whether the neurons fire as often as in our engine."""
    tolerance: float | None
    """The deviation from our engine that is allowed. `--approximate` promises none."""
    passed: bool | None
    """Whether the export stays within it."""
    counts: dict[str, Count] | None = None
    """The events by kind, from a simulator that counts them."""
    step_seconds: float | None = None
    """The time of a mean step, from a simulator that times steps."""
    our_step_seconds: float | None = None
    """The same time in our reports."""

    def loads(self) -> list[tuple[str, str]]:
        lines = [
            (name.replace("_", " ").capitalize(), _beside(count))
            for name, count in (self.counts or {}).items()
        ]
        if self.step_seconds is not None:
            step = f"{1e6 * self.step_seconds:.3g} µs in {self.simulator}"
            if self.our_step_seconds is not None:
                step += f", and {1e6 * self.our_step_seconds:.3g} µs in our reports"
            lines.append(("Mean step", step))
        return lines


class Export(terminal.Printed, Record):
    target: str
    """What the export is for, from `--to`."""
    reader: str | None
    """The framework that a NIR export is written for."""
    profile: str
    """The name of the chip's profile."""
    exact: bool
    """Whether the target holds the deployment as it is."""
    reason: str
    """Why it does or does not."""
    differences: tuple[str, ...]
    """What the target does in another way."""
    files: tuple[str, ...]
    """The files that were written."""
    install: str | None
    """The command that installs the simulator."""
    version: str
    """The version of Spikeport."""
    verification: Verification | None = None
    """With `--verify`, what the export did in its simulator."""

    def text(self, verbose: bool = False) -> str:
        target = f"{self.target} for {self.reader}" if self.reader else self.target
        entries = dict.fromkeys("".join(name.partition("/")[:2]) for name in self.files)
        lines = [("Exact" if self.exact else "Approximate", self.reason)]
        lines += [("Files", ", ".join(entries))] if verbose else []
        if checked := self.verification:
            lines += [
                ("Ran", f"{checked.samples:,} samples of {checked.data} in {checked.simulator}"),
                ("From our engine", _gap(checked.from_engine, checked.agreement_with_engine)),
                ("From analytic", _gap(checked.from_analytic, checked.agreement)),
            ]
            if checked.repeated_spikes is not None:
                lines.append(("Repeated spikes", number(checked.repeated_spikes)))
            lines += checked.loads()
        elif self.install:
            lines.append(("Not run", "--verify DATA runs it, and measures its deviation"))
        opening = f"The export of {self.profile} to {target} is written{self._finding()}."
        return terminal.blocks(terminal.paragraph(opening), terminal.lines(lines))

    def _finding(self) -> str:
        if self.verification is None or self.verification.passed is None:
            return ""
        outcome = "agrees" if self.verification.passed else "disagrees"
        return f", and in {self.verification.simulator} it {outcome} with our engine"


def _beside(count: Count) -> str:
    theirs, ours = (f"{value:,.3f}".rstrip("0").rstrip(".") for value in (count.theirs, count.ours))
    return f"{theirs} a sample, and we count {'the same' if count.theirs == count.ours else ours}"


def _gap(deviation: Errors, agreement: float | None) -> str:
    labels = "" if agreement is None else f"; {percent(agreement)} of the labels agree"
    return f"{errors(deviation)} windows{labels}"
