"""What `finetune` wins back for spike-train networks: without labels, and on the test split."""

import time
from pathlib import Path
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from benchmarks.finetuning_cases import STEPS, convolutional, mismatched
from benchmarks.spike_trains import RESETS
from spikeport.data.loading import load_data

CASES: dict[str, dict[str, Any]] = {
    "answers": {},
    "fewer-events": {"fewer_events": True},
    "mismatch": {"run_on": mismatched},
}
TITLES = ("Model", "Accuracy", "Labels kept", "Synaptic events", "Time", "CPU time")


def percent(*shares: float) -> str:
    return " → ".join(f"{100 * share:.1f}" for share in shares) + " %"


def measured(network: Any, data: Any, **options: Any) -> list[str]:
    """The times are those of the whole call, which also maps, and scores before and after."""
    reports: list[Any] = []
    wall, cpu = time.perf_counter(), time.process_time()
    tuned = spikeport.finetune(network, data, cross_check=0, on_report=reports.append, **options)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    run = tuned.known_source.finetuning[-1]
    events = run.before.synaptic_events, run.after.synaptic_events
    return [
        percent(reports[0].accuracy.analytic),
        percent(run.before.accuracy, run.after.accuracy),
        percent(run.before.agreement, run.after.agreement),
        " → ".join("unknown" if count is None else f"{count:,.0f}" for count in events),
        f"{wall:.0f} s",
        f"{cpu:.0f} s",
    ]


def on_images(mnist: str) -> None:
    from benchmarks.max_pools import images

    data = load_data(mnist)
    (x, y), (test_x, test_y) = images(data.train), images(data.test)
    network = spikeport.load(convolutional(x, y), example=x[:6], steps=STEPS)
    few = {"x": test_x[:2000], "y": test_y[:2000], "x_train": x[:3000], "y_train": y[:3000]}
    header(*TITLES)
    row(measured(network, few, profile="loihi1", updates=300))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "nir", type=Path, help="the folder with rows-digits.npz and its networks"
    )
    arguments.add_argument("--profiles", nargs="+", default=("loihi1", "xylo-audio2"))
    arguments.add_argument(
        "--bits", nargs="+", type=int, default=(0, 4), help="0 is the chip's own"
    )
    arguments.add_argument("--case", choices=(*CASES, "convolutional"), default="answers")
    given = arguments.parse_args()
    if given.case == "convolutional":
        on_images(given.mnist)
        return
    header("Network", "Profile", "Bits", *TITLES)
    for bits in given.bits:
        for name, reset in RESETS.items():
            network = spikeport.load(given.nir / name, framework="nir", dt=1e-4, reset=reset)
            for profile in given.profiles:
                options = {"profile": profile, "weight_bits": bits or None} | CASES[given.case]
                cells = measured(network, given.nir / "rows-digits.npz", **options)
                row([f"`{Path(name).stem}`", f"`{profile}`", bits or "all", *cells])


if __name__ == "__main__":
    main()
