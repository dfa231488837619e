"""The ordinary network that the host could run without any chip, and which of them is cheaper."""

from typing import Any

import numpy as np

from snn_base.progress import progress
from snn_models.model import Model
from snn_models.relu.network import ReluNetwork
from spikeport.data.loading import laid_out
from spikeport.data.samples import Samples, chunk_size
from spikeport.errors import InputError
from spikeport.readers.models import as_network
from spikeport.results.measurements import Baseline, Task
from spikeport.results.report import Report
from spikeport.results.wording import number, quantity
from spikeport.validation.answers import Answers

_EXAMPLES = 8
_NAMES = {"static": "static power", "power × time": "power during the run"}


def scored_baseline(source: Any, network: Model, samples: Samples, task: Task) -> Baseline | None:
    """What `--baseline` scores on the same samples."""
    if source is None:
        return None
    if network.takes_spikes:
        raise InputError("--baseline cannot read spike times with silence; leave it out.")
    shape = samples.x.shape[1:] or (1,)
    other = as_network(source, example=lambda: samples.rows(slice(_EXAMPLES)).reshape(-1, *shape))
    sizes = [(each.n_features, each.decoder.n_out) for each in (other, network)]
    if not isinstance(other, ReluNetwork) or sizes[0] != sizes[1]:
        raise InputError(
            f"--baseline is a {other!r}; it must be an ordinary network with the model's "
            f"{sizes[1][0]} features and {sizes[1][1]} outputs. Give its .onnx file."
        )
    answers, targets = Answers(task, 1), samples.targets
    with progress("Scoring the baseline", len(samples)) as advance:
        for part, rows in laid_out(samples, other).chunks(chunk_size(other)):
            answers.add(0, None if targets is None else targets[part], *[other(rows)] * 3)
            advance(len(rows))
    name, scores = "the module" if hasattr(source, "named_modules") else source, answers.fields()
    accuracy, mse = scores["accuracy"].analytic, scores["mse"].analytic
    return Baseline(name=str(name), macs=other.macs, accuracy=accuracy, mse=mse)


def beside(report: Report, network: Model, given: Baseline | None) -> Baseline:
    energy, baseline = report.energy, given or Baseline()
    if given is None and isinstance(network, ReluNetwork):
        accuracy, mse = report.accuracy.analytic, report.mse.analytic
        baseline = Baseline(name="the model itself", macs=network.macs, accuracy=accuracy, mse=mse)
    assert energy.multiply_add_joules
    joules = baseline.macs and baseline.macs * energy.multiply_add_joules
    even = energy.system_joules and energy.system_joules / energy.multiply_add_joules
    verdict = _verdict(report, joules) + _on_host_work(report, network)
    return baseline.model_copy(
        update={"joules": joules, "break_even_macs": even, "verdict": verdict}
    )


def _verdict(report: Report, alone: float | None) -> str:
    energy = report.energy
    least, known = energy.system_lower_bound_joules or 0, energy.system_joules is not None
    parts = {f"the chip's {_NAMES.get(k, k)}": v or 0 for k, v in energy.parts.items()}
    parts["the host's encoder and decoder"] = energy.host_joules or 0
    largest = max(parts, key=parts.__getitem__)
    share = f"{100 * parts[largest] / (least or 1):.0f} %"
    why = f"the largest {'' if known else 'known '}part is {largest}, at {share}"
    bill = f"{'' if known else 'at least '}{quantity(least, 'J')} per sample for chip and host"
    if alone is None:
        macs = number(np.floor(least / (energy.multiply_add_joules or 1)))
        return (
            f"The bill is {bill}, of which {why}. An ordinary network of fewer than {macs} "
            "multiply-adds would be cheaper on the host alone."
        )
    costs = f"{quantity(alone, 'J')} against {bill}"
    if alone < least:
        return f"The ordinary network on the host alone is cheaper, with {costs}, of which {why}."
    if known:
        return (
            f"The chip is cheaper, as the host alone would take {costs}: the chip spares it all "
            f"but {report.counts.host_macs:,} multiply-adds."
        )
    return f"Part of the chip's energy is unknown, so neither wins: the host alone takes {costs}."


def _on_host_work(report: Report, network: Model) -> str:
    macs, events = report.counts.host_macs, report.counts.synaptic_events
    if events is None or macs <= events:
        return ""
    dense = network.encoder.macs > 2 * network.n_inputs
    remedy = "; train with --encoder direct to move that work to the chip" * dense
    return (
        f" The host does more multiply-adds ({macs:,}) than the chip has synaptic events "
        f"({number(events)}){remedy}."
    )
