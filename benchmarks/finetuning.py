"""What `finetune` wins back for spike-train networks: without labels, and on the test split."""

import time
from pathlib import Path
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from benchmarks.spike_trains import RESETS


def percent(*shares: float) -> str:
    return " → ".join(f"{100 * share:.1f}" for share in shares) + " %"


def measured(network: Any, data: Path, **options: Any) -> list[str]:
    """The times are those of the whole call, which also maps, and scores before and after."""
    reports: list[Any] = []
    wall, cpu = time.perf_counter(), time.process_time()
    tuned = spikeport.finetune(network, data, cross_check=0, on_report=reports.append, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    run = tuned.known_source.finetuning[-1]
    return [
        percent(reports[0].accuracy.analytic),
        percent(run.before.accuracy, run.after.accuracy),
        percent(run.before.agreement, run.after.agreement),
        f"{wall:.0f} s",
        f"{cpu:.0f} s",
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "nir", type=Path, help="the folder with rows-digits.npz and its networks"
    )
    arguments.add_argument("--profiles", nargs="+", default=("loihi1", "xylo-audio2"))
    arguments.add_argument(
        "--bits", nargs="+", type=int, default=(0, 4), help="0 is the chip's own"
    )
    given = arguments.parse_args()
    header("Network", "Profile", "Bits", "Model", "Accuracy", "Labels kept", "Time", "CPU time")
    for bits in given.bits:
        for name, reset in RESETS.items():
            network = spikeport.load(given.nir / name, framework="nir", dt=1e-4, reset=reset)
            for profile in given.profiles:
                options = {"profile": profile, "weight_bits": bits or None}
                cells = measured(network, given.nir / "rows-digits.npz", **options)
                row([f"`{Path(name).stem}`", f"`{profile}`", bits or "all", *cells])


if __name__ == "__main__":
    main()
