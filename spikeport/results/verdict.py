"""The four sentences that open a report: what is lost, what it costs, where it pays, and on what
assumptions. The chip is called cheaper only if no figure in the report says otherwise."""

from collections.abc import Iterator, Sequence

from spikeport.results.measurements import ITSELF, Energy, Measurements
from spikeport.results.wording import counted, listed, number, percent, quantity, spread

_PRICES = {
    "simulated": "come from the maker's simulation",
    "assumed": "are assumed",
    "user": "are your own",
}
LEAST_CUT, _MOST_LABELS_LOST = 0.5, 0.02  # for fewer steps to be worth a mention


def verdict(report: Measurements, opening: str | None = None) -> str:
    """`opening` takes the place of the words that the network fits."""
    subject = "it" if opening is None else report.profile
    if opening is None:
        opening = f"The network fits {report.profile}"
        if found := report.placement:
            opening += f", on {counted(found.cores, 'core')} of {counted(found.chips, 'chip')}"
    origin = "in the recording" if report.recorded else "in simulation"
    sentences = [f"{opening}; {origin} {subject} {_kept(report)}{_qualified(report)}"]
    sentences += [_bill(report), _break_even(report), _assumed(report)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _kept(report: Measurements) -> str:
    accuracy, mse = report.accuracy, report.mse
    if report.agreement is None:
        text = f"moves the model's outputs by at most {number(report.output_error.max)}"
        if mse.deployed is not None:
            text += f", with a mean squared error of {number(mse.deployed)} where the model has "
            text += number(mse.analytic)
        return text
    text = f"keeps {percent(report.agreement)} of the model's labels"
    text += f" on {counted(report.samples, 'sample')}"
    if accuracy.deployed is None or accuracy.analytic is None:
        return f"{text}, and the data has no true labels to give an accuracy"
    both = f"{percent(accuracy.deployed)} against {percent(accuracy.analytic)}"
    return f"{text} and loses {_points(accuracy.analytic - accuracy.deployed)} ({both})"


def _qualified(report: Measurements) -> str:
    """What the headline figure hides by pooling chip instances, or steps."""
    text = ""
    if (chips := report.chips) and chips.count > 1:
        text += f", over {chips.count} chip instances with {spread(chips)}"
    if step := report.step_error:
        text += (
            f"; the readout pools the steps, and the error per step is at most "
            f"{number(step.max)} (RMS {number(step.rms)})"
        )
    return text


def _points(lost: float) -> str:
    points = f"{100 * lost:.3g}"
    return f"{points} point{'s' * (points != '1')} of accuracy" if lost > 0 else "no accuracy"


def _bill(report: Measurements) -> str:
    energy, alone = report.energy, report.baseline.joules
    against = "" if alone is None else f", against {quantity(alone, 'J')} {_other_side(report)}"
    if energy.lower_bound_joules is None:
        host = f"the host's share is {quantity(energy.host_joules, 'J')} per sample"
        return f"The chip's energy is unknown, and {host}{against}"
    least = "at least" if energy.system_joules is None else "an estimated"
    text = f"Chip and host together cost {least} {quantity(energy.system_lower_bound_joules, 'J')}"
    others = [f"{_amount(energy, joules)} {how}" for how, joules in _harsher(report)]
    if report.timing.keeps_up is False:
        others.append(f"the chip cannot keep up with {_per_second(report.timing.rate)}")
    text += " per sample" + f" ({'; '.join(others)})" * bool(others)
    return text if alone is None else f"{text}{against}, {_outcome(report, alone)}"


def _amount(energy: Energy, chip_joules: float) -> str:
    least = "at least " * (energy.system_joules is None)
    return least + quantity(chip_joules + (energy.host_joules or 0), "J")


def _per_second(rate: float | None) -> str:
    return f"{number(rate)} {'sample' if rate == 1 else 'samples'} per second"


def _harsher(report: Measurements) -> Iterator[tuple[str, float]]:
    """The chip's energy by the ways of counting that a user may have to pay, the mildest first."""
    energy = report.energy
    if (energy.whole_chip_joules or 0) > (energy.lower_bound_joules or 0):
        yield "with whole chips powered", energy.whole_chip_joules or 0
    if energy.at_rate_lower_bound_joules is not None:
        yield f"at {_per_second(report.timing.rate)}", energy.at_rate_lower_bound_joules


def _other_side(report: Measurements) -> str:
    baseline = report.baseline
    price = "as you measured it" if baseline.measured else report.energy.host
    if _is_its_own_baseline(report):
        return f"for the model on the host alone ({price})"
    score = "" if baseline.accuracy is None else f", {percent(baseline.accuracy)} accuracy"
    score += "" if baseline.mse is None else f", mean squared error {number(baseline.mse)}"
    return f"for the baseline on the host alone ({price}{score or ', not scored'})"


def _is_its_own_baseline(report: Measurements) -> bool:
    return report.baseline.name == ITSELF


def _outcome(report: Measurements, alone: float) -> str:
    energy = report.energy
    spared = alone - (energy.host_joules or 0)
    if spared <= (energy.lower_bound_joules or 0):
        close = energy.range_joules and energy.range_joules[0] < spared
        return "so the host alone needs less" + ", except at the lowest prices" * bool(close)
    reversals = [how for how, joules in _harsher(report) if joules >= spared]
    if energy.system_joules is None:
        if reversals:
            return f"so the host alone needs less {listed(reversals)}"
        return "which settles nothing, since a part of the bill is unknown"
    reversals += _warnings(report, spared)
    if (sacrifice := _sacrifice(report)) is None:
        lead = "so the chip's lead is at an accuracy that was not compared"
        return lead + f", and is lost {listed(reversals)}" * bool(reversals)
    if reversals:
        return f"so the chip's lead, which costs {sacrifice}, is lost {listed(reversals)}"
    rate = report.baseline.break_even_rate
    when = f" above {_per_second(rate)}" if rate else " while it never waits" * (rate is None)
    return f"so the chip is cheaper{when}, which costs {sacrifice}"


def _warnings(report: Measurements, spared: float) -> Iterator[str]:
    timing, limits = report.timing, report.energy.range_joules
    if timing.keeps_up is False:
        yield "at your rate"
    slow = timing.range_samples_per_second
    if limits and limits[1] >= spared:
        yield f"at the top of the estimate's range ({_amount(report.energy, limits[1])})"
    elif slow and (report.baseline.break_even_rate or 0) > slow[0]:
        needed = _per_second(report.baseline.break_even_rate)
        yield f"on whole chips, which need {needed} where a measured reset allows {number(slow[0])}"


def _sacrifice(report: Measurements) -> str | None:
    """What the chip gives up against the baseline, if both were scored."""
    baseline, accuracy, mse = report.baseline, report.accuracy.deployed, report.mse.deployed
    if baseline.accuracy is not None and accuracy is not None:
        return _points(baseline.accuracy - accuracy)
    if baseline.mse is not None and mse is not None:
        return f"a mean squared error of {number(mse)} against {number(baseline.mse)}"
    if not _is_its_own_baseline(report):
        return None
    if report.agreement is None:
        return f"an RMS output error of {number(report.output_error.rms)}"
    return f"{percent(1 - report.agreement)} of the labels"


def _break_even(report: Measurements) -> str:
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
        sides = [f"{_lie(below)} below it" if below else "", f"{_lie(above)} on an unknown side"]
        return f"The break-even price is at least {each}: {_joined(sides[: 1 + bool(above)])}"
    sides = [f"{_lie(below)} below it, where the host alone wins", f"{_lie(above)} above it"]
    text = f"The break-even price is {each}: {_joined(sides)}"
    if above and report.timing.keeps_up is not False and (harsher := list(_harsher(report))):
        how, joules = harsher[-1]
        left = _sides(report, joules / spared)[1]
        text += f"; {how} it is {quantity(joules / spared, 'J')}, and {_lie(left)} above it"
    return text


def _sides(report: Measurements, price: float) -> tuple[list[str], list[str]]:
    real = [host for host in report.baseline.hosts if host.real]
    below = [host.name for host in real if host.multiply_add_joules <= price]
    return below, [host.name for host in real if host.name not in below]


def _lie(names: Sequence[str]) -> str:
    return f"{listed(names) or 'no listed host'} {'lie' if len(names) > 1 else 'lies'}"


def _joined(clauses: Sequence[str]) -> str:
    return ", and ".join(filter(None, clauses))


def _missing(report: Measurements) -> str:
    network = "a ReLU network for the same task with --baseline net.onnx"
    if not report.baseline.measured:
        ways = [network] * report.baseline.accepted
        ways.append('a measured energy per sample with --baseline-energy "50 uJ"')
        return f"There is no baseline to set this against: give {', or '.join(ways)}"
    lacking = "A break-even price needs the baseline's multiply-adds"
    if report.baseline.accepted:
        return f"{lacking}: give {network}"
    return f"{lacking}, and --baseline cannot read this model's spikes"


def _assumed(report: Measurements) -> str:
    if report.energy.lower_bound_joules is None:
        return "" if report.recorded else "No chip was used"
    prices = [words for basis, words in _PRICES.items() if basis in report.price_bases]
    text = "The energy is not measured: it assumes "
    text += listed([*_times(report), "the profile's prices"])
    if prices:
        text += ", of which some " + " and some ".join(prices)
    return text + _fewer_steps(report)


def _times(report: Measurements) -> Iterator[str]:
    timing = report.timing
    if timing.run_steps and timing.run_seconds:
        yield f"a step of {quantity(timing.run_seconds / timing.run_steps, 's')}"
    elif timing.run_seconds:
        yield f"a run of {quantity(timing.run_seconds, 's')}"
    elif timing.run_steps:
        yield "no step time (none is known)"
    if timing.streamed:
        yield f"a sample every {timing.period_steps:,} steps with no reset by the host"
    elif timing.carried_over:
        yield "no reset (the state carries over)"
    elif timing.reset_steps or timing.reset_seconds is not None:
        steps = timing.reset_steps and counted(timing.reset_steps, "step")
        text = f"a reset of {steps or quantity(timing.reset_seconds, 's')}"
        if slow := timing.range_samples_per_second:
            text += f" (a chip was measured to need {quantity(1 / slow[0], 's')} per sample)"
        yield text
    else:
        yield "no reset (its length is unknown)"


def _fewer_steps(report: Measurements) -> str:
    tried = report.fewer_steps
    if tried is None or tried.agreement < (report.agreement or 0) - _MOST_LABELS_LOST:
        return ""
    at_rate = report.energy.at_rate_lower_bound_joules is not None
    key = "at_rate_lower_bound_joules" if at_rate else "lower_bound_joules"
    before, after, host = report.energy[key], tried.energy[key], report.energy.host_joules or 0
    if after is None or before - after < LEAST_CUT * (before + host):
        return ""
    cost = _amount(tried.energy, after) + " at your rate" * at_rate
    return (
        f"; tune can cut it, since {tried.steps} steps in place of {report.timing.steps} cost "
        f"{cost} and kept {percent(tried.agreement)} of {tried.samples:,} labels"
    )
