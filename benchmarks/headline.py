"""Measures each figure of the README again, and fails if one differs by more than its tolerance.

The README's values are read from the README itself. Tolerances allow for training, which gives
another network on another processor, and for timings, which are rough.
"""

import re
import sys
import warnings
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import spikeport
from benchmarks import encoders, energy_cases, speed
from benchmarks.common import header, row
from benchmarks.public_files import write_lenet
from hardware_profiles.host_profiles import load_host
from spikeport.data.downloads import fetch
from spikeport.data.loading import load_data

ROOT = Path(__file__).parent.parent
SHALLOW = {"inputs": 784, "hidden": 200}


@dataclass(frozen=True)
class Figure:
    """`words` find it in the README, with `{}` for the number. It may be off by `points` of its
    own unit, or else by a `factor` either way."""

    name: str
    words: str
    points: float = 0
    factor: float = 1

    def found_in(self, readme: str) -> re.Match[str]:
        words = r"\s+".join(map(re.escape, self.words.split()))
        pattern = words.replace(re.escape("{}"), r"(\d[\d.]*)")
        found = list(re.finditer(pattern, readme))
        if len(found) != 1:
            raise spikeport.InputError(
                f"The README has {self.words!r} {len(found)} times, not once."
            )
        return found[0]

    @property
    def tolerance(self) -> str:
        return f"{self.points:g} points" if self.points else f"a factor of {self.factor:g}"

    def holds(self, stated: float, measured: float) -> bool:
        return stated / self.factor - self.points <= measured <= stated * self.factor + self.points


Measure = Callable[[Path], Sequence[float]]  # from the folder of networks to the study's figures
STUDIES: dict[str, tuple[Measure, Sequence[Figure]]] = {}


def study(*figures: Figure) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        STUDIES[measure.__name__] = measure, figures
        return measure

    return register


@study(
    Figure("Yin-Yang: labels kept, %", "it keeps {} % of the model's", points=0.2),
    Figure("Yin-Yang: accuracy lost, points", "loses {} points", points=0.2),
    Figure("Yin-Yang: accuracy on the chip, %", "({} % against", points=0.2),
    Figure("Yin-Yang: the model's accuracy, %", "against {} %)", points=0.01),
    Figure("Yin-Yang: energy, nJ", "an estimated {} nJ", factor=1.02),
    Figure("Yin-Yang: energy of whole chips, µJ", "({} µJ with whole chips", factor=1.02),
)
def verdict(folder: Path) -> Sequence[float]:
    model = ROOT / "notebooks" / "yin-yang.safetensors"
    report = spikeport.validate(model, "yin-yang", profile="loihi1", cross_check=0)
    chip, own, energy = (
        100 * report.accuracy.deployed,
        100 * report.accuracy.analytic,
        report.energy,
    )
    costs = 1e9 * energy.system_joules, 1e6 * (energy.whole_chip_joules + energy.host_joules)
    return 100 * report.agreement, own - chip, chip, own, *costs


def shallow(folder: Path) -> tuple[Any, Any]:
    data = load_data("fashion-mnist")
    return encoders.trained("shallow", data, folder, SHALLOW), data


@study(
    Figure("Affine: accuracy on the chip, %", "{} % accuracy", points=0.5),
    Figure("Affine: the model's accuracy, %", "the model has {} %", points=0.5),
)
def affine(folder: Path) -> Sequence[float]:
    accuracy = spikeport.validate(*shallow(folder), profile="loihi1", cross_check=0).accuracy
    return 100 * accuracy.deployed, 100 * accuracy.analytic


@study(
    Figure("Small affine: accuracy on the chip, %", "{} % for an estimated", points=0.6),
    Figure("Small affine: energy, nJ", "estimated [{} nJ", factor=1.25),
    Figure("Host alone: accuracy, %", "alone reaches {} %", points=0.6),
    Figure("Host alone: energy, nJ", "% for {} nJ", factor=1.01),
)
def energy(folder: Path) -> Sequence[float]:
    data = load_data("fashion-mnist")
    report = encoders.tuned("dense", data, folder)
    accuracy, macs = encoders.relu_network(data, 32)
    spiking = 100 * report.accuracy.deployed, 1e9 * report.energy.system_joules
    return *spiking, 100 * accuracy, 1e9 * macs * load_host().multiply_add


@study(Figure("ReLU: labels kept, %", "{} % of its labels](docs/results.md#relu", points=0.05))
def relu(folder: Path) -> Sequence[float]:
    lenet = write_lenet(folder / "lenet.onnx")
    report = spikeport.validate(lenet, "mnist", profile="loihi1", steps=16, cross_check=0)
    return [100 * report.agreement]


@study(Figure("Spike trains: labels kept, %", "{} % of its labels](docs/results.md#max", points=1))
def spike_trains(folder: Path) -> Sequence[float]:
    from benchmarks import max_pools  # only this study needs snnTorch

    return [100 * max_pools.validated("mnist", folder / "snntorch.pt").agreement]


@study(
    Figure("Against Loihi 1: least ratio of rates", "we estimate {} to", factor=1.05),
    Figure("Against Loihi 1: largest ratio of rates", "to {} times their", factor=1.05),
)
def measurements(folder: Path) -> Sequence[float]:
    cases = energy_cases.quartz(write_lenet(folder / "lenet.onnx"), "mnist")
    faster = [case.rate / case.measured_rate for case in cases]
    return min(faster), max(faster)


@study(Figure("Speed against Brian2", "{} times as fast", factor=1.5))
def brian2(folder: Path) -> Sequence[float]:
    network, data = shallow(folder)
    return [speed.on_loihi("shallow", network, data, data.test.rows(slice(8192))).standalone(1000)]


def compared(figures: Sequence[Figure], values: Sequence[float], readme: str) -> bool:
    """Prints each figure beside the README's, and says whether all of them hold."""
    header("Figure", "README", "Measured", "Tolerance", "Result")
    held = []
    for figure, value in zip(figures, values, strict=True):
        stated = figure.found_in(readme)[1]
        held.append(figure.holds(float(stated), value))
        row(
            [figure.name, stated, f"{value:.4g}", figure.tolerance, "ok" if held[-1] else "DIFFERS"]
        )
    return all(held)


def reproduce(names: Sequence[str], folder: Path) -> None:
    readme, values = (ROOT / "README.md").read_text(encoding="utf-8"), []
    figures = [figure for name in names for figure in STUDIES[name][1]]
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Trained networks are kept in {folder}. Delete that folder to train them again.")
    if len(names) == len(STUDIES):  # a download should fail now, and not after minutes of training
        fetch("fashion-mnist")
        fetch("mnist")
        write_lenet(folder / "lenet.onnx")
    for number, name in enumerate(names, start=1):
        print(f"Study {number} of {len(names)}: {name}", flush=True)
        values += STUDIES[name][0](folder)
    print()
    if not compared(figures, values, readme):
        sys.exit("A figure differs from the README's by more than its tolerance.")


def main() -> None:
    arguments = ArgumentParser(description=__doc__)
    arguments.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    arguments.add_argument(
        "--keep", type=Path, default=Path("results-output"), help="keeps the trained networks"
    )
    given = arguments.parse_args()
    warnings.simplefilter("ignore", spikeport.SpikeportWarning)
    try:
        reproduce(given.only, given.keep)
    except spikeport.InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
