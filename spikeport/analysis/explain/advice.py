"""What to change, given the largest effect."""

from hardware_profiles.schema import MAX_STEPS
from mapper import Deployment, effects
from spikeport.results.report import Report

_OTHER_CHIP = "Try another chip with compare."
_WITHOUT_TRAINING = {effects.CLIPPING: "Calibrate on more samples, or use more --steps."}


def advice(largest: str | None, deployment: Deployment, report: Report) -> str:
    if largest is None:
        return "There is no error to explain. Choose a real chip with --profile."
    if deployment.known_source.options.plain and largest in (effects.LEAK, effects.WEIGHTS):
        return f"The largest effect is {largest}. Leave out --plain, so that the mapper fits it."
    retrain = f"train --for {deployment.profile.name}"
    remedy = _remedy(largest, deployment, report, retrain)
    if (
        deployment.known_source.network.signed
    ):  # train --for makes only networks with positive weights
        remedy = _WITHOUT_TRAINING.get(largest) or remedy.split(" Or train")[0]
        remedy = _OTHER_CHIP if "train --for" in remedy else remedy
    if largest == "interaction":
        lead = "The profile does not account" if report.recorded else "No single effect accounts"
        return f"{lead} for most of the error. {remedy}"
    return f"The largest effect is the {largest}. {remedy}"


def _remedy(largest: str, deployment: Deployment, report: Report, retrain: str) -> str:
    neuron, steps = deployment.program.neuron, deployment.program.steps
    finer = f"Try --steps {min(2 * steps, MAX_STEPS)}, which about halves it and doubles the time"
    if largest == effects.LEAK and neuron.tau_windows:
        ratio = min(4 * neuron.tau_windows, neuron.tau_windows_range[1])
        if ratio < 1.1 * neuron.tau_windows:
            return f"The chip has no longer time constants. {_OTHER_CHIP} Or {retrain}."
        return f"If the chip allows, try --tau-ratio {ratio:.3g}; it falls as 1/τ. Or {retrain}."
    if largest == effects.LEAK:
        return f"Try --steps {max(steps // 2, 2)}, since each step leaks. Or {retrain}."
    if largest == effects.WEIGHTS and (bits := deployment.known_source.options.weight_bits):
        return f"If the chip allows, try --weight-bits {bits + 1}. Or {retrain}."
    if largest in (effects.GRID, effects.DELAYS) and neuron.step:
        return f"{finer}. Or {retrain} --steps {steps}."
    if largest == effects.WINDOW:
        needed = 1.1 * report.window_use.max * report.window
        return f"These samples need --window {needed:.3g}, or --calibration data like them."
    if largest == effects.OVERFLOW:
        return f"Try fewer --weight-bits, which makes the currents smaller. Or {retrain}."
    if largest in (effects.MISMATCH, "interaction") and report.recorded:
        return f"Fit the decoder to this chip with --fit-decoder 0.5, or {retrain}."
    if largest == effects.MISMATCH and not (report.chips and report.chips.calibrated_per_chip):
        return f"Try --calibrate-per-chip if you can measure each chip. Or {retrain}."
    if largest == "interaction" and report.counts.silent:
        return f"Late spikes miss the window: try --window {1.3 * report.window:.3g}."
    return f"Fine-tune the network for this chip: {retrain} --init MODEL."
