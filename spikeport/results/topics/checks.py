"""What the profile rests on, the cross-checks, and the provenance."""

from collections.abc import Iterator

from spikeport.results.measurements import Measurements
from spikeport.results.records.checks import CrossCheck
from spikeport.results.wording import Line, counted, number

_EVIDENCE: dict[str | None, str] = {
    "silicon": "the profile was compared with a recording from silicon",
    "maker's code": "the profile was compared with the maker's own code",
    "description": "the profile rests on a description alone",
    "definition": "the profile is an idealised neuron, and no chip",
}


def check_lines(report: Measurements) -> Iterator[Line]:
    stands = _EVIDENCE.get(report.evidence, "the profile does not say what it rests on")
    yield "Evidence", f"{stands}; checked against {report.checked_against}"
    yield "Cross-check", _cross_check(report.cross_check, report)
    if (found := report.expect) and found.matches:
        but = f", but for {counted(found.samples_unstable, 'sample')} that rounding alone changes"
        yield "Expected", f"our analytic outputs match{but if found.samples_unstable else ''}"


def _cross_check(check: CrossCheck, report: Measurements) -> str:
    if check.verdict == "skipped":
        return "skipped"
    difference = f"largest difference {number(check.max_difference)} windows"
    checked = counted(check.samples, "sample")
    if report.sample_steps and check.steps and check.steps < report.sample_steps.max:
        checked = f"up to the first {check.steps:,} steps of {checked}"
    checked += " on chip instance 0" if report.instances > 1 else ""
    return f"{check.finding} on {checked}, {difference}"


def provenance_lines(report: Measurements) -> Iterator[Line]:
    origin = report.provenance
    if origin.command:
        yield "Command", origin.command
    yield "Seed", str(report.seed)
    yield "Versions", ", ".join(f"{name} {version}" for name, version in origin.versions.items())
    yield "Network's SHA-256", origin.network_sha256
    yield "Samples' SHA-256", origin.samples_sha256
    yield from (("File", f"{path}: {digest}") for path, digest in origin.files.items())
