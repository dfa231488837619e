"""What `export` reports, and keeps as export.json."""

from spikeport.results import terminal
from spikeport.results.records.base import Record
from spikeport.results.records.spikes import Errors
from spikeport.results.wording import errors, number, percent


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


class Export(Record):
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

    def __str__(self) -> str:
        target = f"{self.target} for {self.reader}" if self.reader else self.target
        entries = dict.fromkeys("".join(name.partition("/")[:2]) for name in self.files)
        lines = [("Export", f"{self.profile} to {target}: {', '.join(entries)}")]
        lines.append(("Exact" if self.exact else "Approximate", self.reason))
        if checked := self.verification:
            lines += [
                ("Ran", f"{checked.samples:,} samples of {checked.data} in {checked.simulator}"),
                ("From our engine", _gap(checked.from_engine, checked.agreement_with_engine)),
                ("From analytic", _gap(checked.from_analytic, checked.agreement)),
            ]
            if checked.repeated_spikes is not None:
                lines.append(("Repeated spikes", number(checked.repeated_spikes)))
        elif self.install:
            lines.append(("Not run", "--verify DATA runs it, and measures its deviation"))
        return terminal.lines(lines)


def _gap(deviation: Errors, agreement: float | None) -> str:
    labels = "" if agreement is None else f"; {percent(agreement)} of the labels agree"
    return f"{errors(deviation)} windows{labels}"
