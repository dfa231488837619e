"""The four sentences that open a report: what is lost, what it costs, where it pays, and on what
assumptions."""

from spikeport.results.measurements import Measurements
from spikeport.results.topics.answers import spread
from spikeport.results.topics.bill import bill_sentence, tuning_hint
from spikeport.results.topics.break_even import break_even
from spikeport.results.topics.finetuning import finetuning_clause, worth_finetuning
from spikeport.results.topics.timing import assumed_times, streaming_hint
from spikeport.results.wording import counted, listed, number, percent, points

_PRICES = {
    "simulated": "come from the maker's simulation",
    "assumed": "are assumed",
    "user": "are your own",
}


def verdict(report: Measurements, opening: str | None = None, *, short: bool = False) -> str:
    """`opening` takes the place of the words that the network fits. The `short` form ends after
    the cost, and is for use above a table whose note says that nothing was measured."""
    subject = "it" if opening is None else report.profile
    if opening is None:
        opening = f"The network fits {report.profile}"
        if found := report.placement:
            opening += f", on {counted(found.cores, 'core')} of {counted(found.chips, 'chip')}"
        opening += _share_on_chip(report)
    origin = "in the recording" if report.recorded else "in simulation"
    kept = f"{_kept(report)}{finetuning_clause(report)}{_qualified(report)}"
    kept += "; finetune may win back some of the loss" if worth_finetuning(report) else ""
    sentences = [f"{opening}; {origin} {subject} {kept}"]
    sentences.append(bill_sentence(report))
    sentences += [] if short else [break_even(report), _assumed(report)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _share_on_chip(report: Measurements) -> str:
    """Only where the host runs some of the network."""
    on_chip, neurons = report.mapping.model_neurons_on_chip, report.mapping.model_neurons
    if on_chip == neurons:
        return ""
    return f", with {on_chip:,} of its {neurons:,} neurons on the chip and the rest on the host"


def _kept(report: Measurements) -> str:
    accuracy, mse = report.accuracy, report.mse
    if report.agreement is None:
        text = f"moves the model's outputs by at most {number(report.output_error.max)}"
        if mse.deployed is not None:
            text += f", with a mean squared error of {number(mse.deployed)} where the model has "
            text += number(mse.analytic)
        if report.signals and report.r2.deployed is not None:
            text += f" (R² {report.r2.deployed:.3f} against {report.r2.analytic:.3f})"
        return text
    text = f"keeps {percent(report.agreement)} of the model's labels"
    text += f" {'in the steps of' if report.signals else 'on'} {counted(report.samples, 'sample')}"
    if accuracy.deployed is None or accuracy.analytic is None:
        return f"{text}, and the data has no true labels to give an accuracy"
    both = f"{percent(accuracy.deployed)} against {percent(accuracy.analytic)}"
    return f"{text} and loses {points(accuracy.analytic - accuracy.deployed)} ({both})"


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


def _assumed(report: Measurements) -> str:
    if report.energy.lower_bound_joules is None:
        return "" if report.recorded else "No chip was used"
    prices = [words for basis, words in _PRICES.items() if basis in report.price_bases]
    text = "The energy is not measured: it assumes "
    text += listed([*assumed_times(report.timing), "the profile's prices"])
    if prices:
        text += ", of which some " + " and some ".join(prices)
    if report.energy.left_out:
        text += f"; it leaves out {report.energy.left_out}"
    if hint := streaming_hint(report.timing, report.mapping.can_be_streamed):
        text += f"; {hint}"
    return text + tuning_hint(report)
