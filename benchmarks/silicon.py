"""BrainScaleS-2: a recording against simulated instances, and mapping for one instance."""

from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from hardware_profiles.loading import overridden
from spikeport.results.wording import percent

TAU_US, INSTANCES = 6.0, 200


def brainscales2(**changes: Any) -> Any:
    dotted = {key.replace("__", "."): value for key, value in changes.items()}
    return overridden(spikeport.profiles("brainscales2"), dotted, "the benchmark")


def deviations(path: Path) -> tuple[Any, Any]:
    """The RMS and the mean deviation in time constants: the chip's, and each of our instances'.

    They are from the nominal equations, over the output spikes that both have. The profile's time
    constants are replaced by those at which the chip was recorded.
    """
    stored, tau = np.load(path), f"{TAU_US} us"
    x, theirs = stored["input_times_us"], stored["output_times_us"]
    profile = brainscales2(continuous__tau_mem=tau, continuous__tau_syn=tau)
    layers = [stored["hidden_weights"], stored["output_weights"]]
    deployment = spikeport.map(layers, profile, x, chip_weights=True, time_unit="us", window=30)
    sample, output = np.nonzero(np.isfinite(theirs))
    spikes = {
        "sample": sample,
        "neuron": deployment.coding.outputs[output],
        "time_us": theirs[sample, output],
    }
    report = spikeport.validate(
        deployment, (x, stored["labels"]), recorded=spikes, save_spikes=True
    )
    nominal = report.spikes["analytic_times"]

    def moments(times: Any) -> tuple[float, float]:
        both = np.isfinite(times) & (nominal < deployment.window)
        errors = (times[both] - nominal[both]) / TAU_US
        return np.sqrt(np.mean(errors**2)), errors.mean()

    ours = [moments(spikeport.simulate(deployment, x, chip=k).times) for k in range(INSTANCES)]
    return moments(report.spikes["deployed_times"]), np.array(ours)


def remapping(models: Path) -> None:
    profile = brainscales2(noise__threshold_spread=3 * 0.031)
    played, x = spikeport.yin_yang("validation")[0][:500], spikeport.yin_yang("test")[0]
    header(
        "Network", "Instance", "RMS error, nominal", "Mapped again", "Labels kept", "Mapped again"
    )
    for name in ("yin-yang-16-30", "yin-yang-40-60-60-60"):
        network = spikeport.load(models / f"{name}.npz")
        nominal, wanted = spikeport.map(network, profile, "yin-yang"), network(x)
        for chip in range(3):
            spikes = spikeport.simulate(nominal, played, chip=chip)
            again = spikeport.map(
                nominal, calibration="yin-yang", recorded=spikes, input_data=played
            )
            found = [spikeport.simulate(each, x, chip=chip).outputs for each in (nominal, again)]
            errors = (f"{np.sqrt(np.mean((y - wanted) ** 2)):.3f}" for y in found)
            kept = (percent(np.mean(y.argmax(axis=1) == wanted.argmax(axis=1))) for y in found)
            row([name, chip, *errors, *kept])


def main() -> None:
    remapping(parser(__doc__).parse_args().models)


if __name__ == "__main__":
    main()
