"""What `export` reports, and keeps as export.json."""

from spikeport.results import terminal
from spikeport.results.records.base import Record
from spikeport.results.records.spikes import Errors
from spikeport.results.wording import errors, number, percent


class Count(Record):
    """In a mean sample."""

    theirs: float
    ours: float


class Verification(Record):
    """The export, run in its simulator. Deviations are in windows.

    They cover the output neurons, and in a spike-train network all that the chip runs.
    """

    simulator: str
    data: str
    samples: int
    from_engine: Errors
    from_analytic: Errors
    agreement_with_engine: float | None
    agreement: float | None
    repeated_spikes: int | None  # `None` where neurons may fire many times
    same_spike_counts: bool
    tolerance: float | None  # `None` with --approximate, which promises none
    passed: bool | None
    # From a simulator that counts events and times steps.
    counts: dict[str, Count] | None = None
    step_seconds: float | None = None
    our_step_seconds: float | None = None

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
    reader: str | None
    profile: str
    exact: bool
    reason: str
    differences: tuple[str, ...]
    files: tuple[str, ...]
    install: str | None
    version: str
    verification: Verification | None = None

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
