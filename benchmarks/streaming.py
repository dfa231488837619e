"""Samples that overlap, against one at a time: period, labels kept and energy."""

from pathlib import Path
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from spikeport.results.wording import number, percent

PARTS = ("lenet", "lava", "resnet20", "kws")
RATE = 10  # samples per second
COLUMNS = ("Network", "Chip", "`--steps`", "Streamed", "Period", "Cores", "Labels kept", "Accuracy")


def both_ways(title: str, model: Path, data: Any, steps: int, profile: str = "loihi1") -> None:
    for stream in (True, False):
        report = spikeport.validate(
            model, data, profile=profile, steps=steps, stream=stream, rate=RATE, cross_check=0
        )
        energy, way = report.energy, [title, f"`{profile}`", steps, "yes" if stream else "no"]
        sizes = map(number, (report.timing.period_steps, report.placement.cores))
        shares = map(percent, (report.agreement, report.accuracy and report.accuracy.deployed))
        at_full_speed = microjoules(energy.joules, energy.lower_bound_joules)
        at_rate = microjoules(energy.at_rate_joules, energy.at_rate_lower_bound_joules)
        if report.timing.keeps_up is False:
            at_rate = "too slow"
        row([*way, *sizes, *shares, at_full_speed, at_rate])
        for warning in report.warnings if stream else ():
            if "stream" in warning:
                print(f"  {warning}")


def microjoules(joules: float | None, lower_bound: float | None) -> str:
    if not (found := joules or lower_bound):
        return "unknown"
    return "≥ " * (joules is None) + f"{1e6 * found:,.{int(found < 1e-4)}f} µJ"


def lenet(given: Any) -> None:
    both_ways("LeNet", given.ordinary / "mnist-lenet.onnx", given.mnist, 16)


def lava(given: Any) -> None:
    for profile in ("loihi1-lava", "loihi2"):
        both_ways("LeNet", given.ordinary / "mnist-lenet.onnx", given.mnist, 16, profile)


def resnet20(given: Any) -> None:
    both_ways("ResNet-20", given.ordinary / "cifar10-resnet20.onnx", given.cifar10, 128)


def kws(given: Any) -> None:
    for steps in (16, 24):
        both_ways("Keyword spotter", given.ordinary / "mlperf-kws.onnx", given.keywords, steps)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--ordinary", type=Path, help="the folder with the .onnx files")
    arguments.add_argument("--keywords", type=Path, help="the keyword spotter's inputs, as DATA")
    arguments.add_argument("--cifar10", type=Path, help="an .npz file of images, channels first")
    arguments.add_argument("parts", nargs="+", choices=PARTS)
    given = arguments.parse_args()
    header(*COLUMNS, "Chip energy", f"At {RATE} per second")
    for part in given.parts:
        globals()[part](given)


if __name__ == "__main__":
    main()
