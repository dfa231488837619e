"""What to change, given the largest effect. `results/topics/budget.py` puts it into words."""

from hardware_profiles.schema import MAX_STEPS
from mapper import Deployment, effects
from spikeport.results.report import Report
from spikeport.results.topics.budget import Advice, Remedy


def advice(largest: str | None, deployment: Deployment, report: Report) -> Advice:
    source = deployment.known_source
    if largest is None:
        return Advice(Remedy.REAL_CHIP)
    if source.options.plain and largest in (effects.LEAK, effects.WEIGHTS):
        return Advice(Remedy.FITTING)
    found = _remedy(largest, deployment, report)
    if not source.network.signed:
        return found
    # train --for makes only networks with positive weights.
    if largest == effects.CLIPPING:
        return Advice(Remedy.MORE_CALIBRATION)
    if found.remedy in (Remedy.FINE_TUNING, Remedy.FIT_DECODER):  # not all have a decoder to fit
        return Advice(Remedy.OTHER_CHIP)
    return found._replace(or_train=False)


def _remedy(largest: str, deployment: Deployment, report: Report) -> Advice:
    neuron, steps = deployment.program.neuron, deployment.program.steps
    if largest == effects.LEAK and neuron.tau_windows:
        ratio = min(4 * neuron.tau_windows, neuron.tau_windows_range[1])
        if ratio < 1.1 * neuron.tau_windows:
            return Advice(Remedy.SLOWER_CHIP, or_train=True)
        return Advice(Remedy.LESS_LEAK, ratio, or_train=True)
    if largest == effects.LEAK:
        return Advice(Remedy.FEWER_STEPS, max(steps // 2, 2), or_train=True)
    if largest == effects.WEIGHTS and (bits := deployment.known_source.options.weight_bits):
        return Advice(Remedy.MORE_BITS, bits + 1, or_train=True)
    if largest in (effects.GRID, effects.DELAYS) and neuron.step:
        return Advice(Remedy.MORE_STEPS, min(2 * steps, MAX_STEPS), or_train=True, at_steps=steps)
    if largest == effects.WINDOW:
        return Advice(Remedy.WINDOW_FOR_SAMPLES, 1.1 * report.window_use.max * report.window)
    if largest == effects.OVERFLOW:
        return Advice(Remedy.FEWER_BITS, or_train=True)
    if largest in (effects.MISMATCH, "interaction") and report.recorded:
        return Advice(Remedy.FIT_DECODER, or_train=True)
    if largest == effects.MISMATCH and not (report.chips and report.chips.calibrated_per_chip):
        return Advice(Remedy.CALIBRATE_PER_CHIP, or_train=True)
    if largest == "interaction" and report.counts.silent:
        return Advice(Remedy.WINDOW_FOR_LATE_SPIKES, 1.3 * report.window)
    return Advice(Remedy.FINE_TUNING)
