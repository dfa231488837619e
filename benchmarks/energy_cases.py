"""Our energy figures against published measurements."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from spikeport.analysis.energy.energy import event_parts, known_sum
from spikeport.analysis.energy.events import Events
from spikeport.data.loading import load_data

# biphasic/Quartz-on-Loihi@a56d551, CNN/mnist-EDP-plot.ipynb: steps per image, the period over
# those steps in µs (the reset included), and the cores' dynamic power in mW. Each is keyed by the
# `--steps` that makes our run about as long.
QUARTZ = {
    8: (51, 96.0, 6.89),
    18: (91, 53.9, 9.29),
    38: (171, 28.8, 17.41),
    78: (331, 17.4, 24.14),
    158: (651, 13.3, 33.5),
}
QUARTZ_CORES = 11  # the layout of those runs
# aihpi/workshop-spinnaker2@c561bf8, 05_measurements/01_power_baseline/data/summary.csv: cores, and
# the watts that they add to the idle board. Each has 100 neurons and 10 million events per second.
SPINNAKER2 = [(300, 3.0), (1000, 9.0), (3000, 12.0), (7000, 29.3)]


@dataclass(frozen=True)
class QuartzCase:
    """Per image, and images per second: Quartz's measurement, and our report."""

    measured_steps: int
    steps: int
    measured_dynamic_uj: float
    dynamic_uj: float
    measured_rate: float
    rate: float


def quartz(lenet: Path, mnist: Any) -> list[QuartzCase]:
    data, cases = load_data(mnist), []
    for window, (steps, step_us, power_mw) in QUARTZ.items():
        options = {"profile": "loihi1", "steps": window, "limit": 200, "cross_check": 0}
        report = spikeport.validate(lenet, data, **options)
        parts, timing = report.energy.parts, report.timing
        dynamic_uj = 1e6 * (report.energy.joules - parts["static"] - parts["reset"])
        energies = (steps * step_us * power_mw / 1e3, dynamic_uj)
        rates = (1e6 / (steps * step_us), timing.samples_per_second)
        cases.append(QuartzCase(steps, timing.run_steps, *energies, *rates))
    return cases


def quartz_prices(probes: Path, loads: Path) -> Iterator[tuple[int, float, float]]:
    """Steps, and µJ per image as measured and by our prices, both for Quartz's own network.

    The loads are [image, step, core]. They have no hops, so those are left out.
    """
    prices = spikeport.profiles("loihi1").energy
    with probes.open(encoding="utf-8") as table, np.load(loads) as counted:
        for run in csv.DictReader(table):
            if (run["network"], int(run["cores"])) != ("lenet", QUARTZ_CORES):
                continue
            name, steps = f"c{QUARTZ_CORES}_t{run['t_max']}", int(run["steps"])
            spikes, synaptic, active = (
                counted[f"{name}_{key}"].sum(axis=(1, 2)).mean()
                for key in ("spikes", "events", "active")
            )
            updates = steps * int(counted[f"{name}_neurons"].sum())
            image = Events(spikes, synaptic, updates, active, None, None, 0, 0)
            measured_uj = steps * float(run["us_per_step"]) * float(run["cores_dynamic_mw"]) / 1e3
            yield steps, measured_uj, 1e6 * known_sum(event_parts(prices, image))


def spinnaker2() -> Iterator[tuple[int, float, float]]:
    """The busy cores, their measured watts, and ours for one second of their events."""
    prices = spikeport.profiles("spinnaker2").energy
    for cores, watts in SPINNAKER2:
        second = Events(0, cores * 1e7, cores * 100 * 1000, None, None, None, 0, 0)
        yield cores, watts, known_sum(event_parts(prices, second))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--lenet", type=Path, required=True, help="Quartz's LeNet, as .onnx")
    given = arguments.parse_args()
    header("Quartz's steps", "Ours", "Measured energy", "Ours", "Measured rate", "Ours")
    for case in quartz(given.lenet, given.mnist):
        energies = f"{case.measured_dynamic_uj:.0f} µJ", f"{case.dynamic_uj:.0f} µJ"
        rates = f"{case.measured_rate:,.0f}", f"{case.rate:,.0f}"
        row([case.measured_steps, case.steps, *energies, *rates])
    print()
    header("Busy cores", "Measured", "Ours")
    for cores, watts, ours in spinnaker2():
        row([f"{cores:,}", f"{watts:g} W", f"{ours:.1f} W"])


if __name__ == "__main__":
    main()
