"""What fine-tuning wins back for affine networks, on the test split and without labels."""

import time
from typing import Any

import numpy as np

import spikeport
from benchmarks.common import FASHION, header, parser, row
from spikeport.data.loading import load_data
from spikeport.results.wording import number, percent

YIN_YANG = "yin-yang-40-60-60-60.npz"
CASES: list[tuple[str, str, dict[str, int]]] = [
    (YIN_YANG, "dynap-se2", {}),
    (YIN_YANG, "loihi1", {"steps": 16}),
    (YIN_YANG, "loihi1", {"weight_bits": 4}),
    (FASHION, "loihi1", {"weight_bits": 4}),
]


def one_instance(start: Any, data: Any, seed: int) -> list[float]:
    """The labels kept as mapped, with a refitted decoder, and tuned; then errors and seconds."""
    asked: dict[str, Any] = {"seed": seed, "cross_check": 0}
    reports = [spikeport.validate(start, data, **asked)]
    noisy = start.profile.noise.random
    reports.append(spikeport.validate(start, data, calibrate_per_chip=noisy, **asked))
    began = time.perf_counter()
    spikeport.finetune(start, data, on_report=reports.append, **asked)
    errors = [reports[0].output_error.rms, reports[-1].output_error.rms]
    return [*(report.agreement for report in reports), *errors, time.perf_counter() - began]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--instances", type=int, default=10, help="of an analog chip")
    arguments.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)))
    given = arguments.parse_args()
    header(
        *("Network", "Chip", "Labels kept", "Decoder per chip", "Fine-tuned", "Worst instance"),
        *("RMS output error", "Fine-tuned", "Time"),
    )
    for name, profile, options in (CASES[index] for index in given.cases):
        data = load_data(given.fashion if name == FASHION else "yin-yang")
        start = spikeport.map(spikeport.load(given.models / name), profile, data, **options)
        seeds = range(given.instances if start.profile.noise.random else 1)
        found = np.array([one_instance(start, data, seed) for seed in seeds])
        mean = found.mean(axis=0)
        shares = map(percent, [*mean[:3], found[:, 2].min()])
        row([name, f"{profile} {options}", *shares, *map(number, mean[3:5]), f"{mean[5]:.0f} s"])


if __name__ == "__main__":
    main()
