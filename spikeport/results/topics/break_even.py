"""The host's price at which the chip starts to pay."""

from collections.abc import Sequence

from spikeport.results.measurements import Measurements
from spikeport.results.outcomes import harsher
from spikeport.results.topics.bill import how
from spikeport.results.wording import listed, quantity


def break_even(report: Measurements) -> str:
    baseline, energy = report.baseline, report.energy
    if not baseline.macs:
        return _missing(report)
    if (spared := baseline.macs - report.counts.host_macs) <= 0:
        return (
            f"No host's price lets the chip break even, since its encoder and decoder take "
            f"{report.counts.host_macs:,} multiply-adds and the baseline {baseline.macs:,}"
        )
    if energy.lower_bound_joules is None:
        return "Without the chip's energy there is no break-even price"
    price = energy.lower_bound_joules / spared
    below, above = _sides(report, price)
    each = f"{quantity(price, 'J')} per multiply-add on the host"
    if energy.system_joules is None:
        sides = [f"{_lie(below)} below it"] if below else []
        sides += [f"{_lie(above)} on an unknown side"] if above else []
        return f"The break-even price is at least {each}: {', and '.join(sides)}"
    text = f"The break-even price is {each}: {_lie(below)} below it, where the host alone wins"
    text += f", and {_lie(above)} above it"
    if above and report.timing.keeps_up is not False and (ways := list(harsher(report))):
        price = ways[-1].chip_joules / spared
        left = _lie(_sides(report, price)[1])
        text += f"; {how(ways[-1], report)} it is {quantity(price, 'J')}, and {left} above it"
    return text


def _sides(report: Measurements, price: float) -> tuple[list[str], list[str]]:
    real = [host for host in report.baseline.hosts if host.real]
    below = [host.name for host in real if host.multiply_add_joules <= price]
    return below, [host.name for host in real if host.name not in below]


def _lie(names: Sequence[str]) -> str:
    return f"{listed(names) or 'no listed host'} {'lie' if len(names) > 1 else 'lies'}"


def _missing(report: Measurements) -> str:
    network = "a ReLU network for the same task with --baseline net.onnx"
    if not report.baseline.measured:
        ways = [network] if report.baseline.accepted else []
        ways.append('a measured energy per sample with --baseline-energy "50 uJ"')
        return f"There is no baseline to set this against: give {', or '.join(ways)}"
    lacking = "A break-even price needs the baseline's multiply-adds"
    if report.baseline.accepted:
        return f"{lacking}: give {network}"
    return f"{lacking}, and --baseline cannot read this model's spikes"
