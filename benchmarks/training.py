"""Test accuracy of trained networks. The settings were chosen on the validation split."""

import statistics
import time
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from spikeport.data.loading import load_data
from spikeport.results.wording import percent

# Data, settings, and the number of seeds.
STUDIES: dict[str, list[tuple[str, dict[str, Any], int]]] = {
    "paper": [
        ("yin-yang", {"inputs": 16, "hidden": 30}, 3),
        ("mnist", {"inputs": 784, "hidden": 200}, 3),
        ("fashion", {"inputs": 784, "hidden": 200}, 3),
    ],
    "larger": [
        ("mnist", {"inputs": 400, "hidden": 400, "shift": 2, "epochs": 30}, 1),
        ("fashion", {"inputs": 400, "hidden": 400, "input_dropout": 0.1, "epochs": 40}, 1),
    ],
    "chips": [
        ("yin-yang", {"profile": "brainscales2", "hidden": 30}, 1),
        ("yin-yang", {"profile": "xylo-audio2"}, 1),
        ("yin-yang", {"profile": "dynap-se2"}, 1),
    ],
}
UNSEEN_CHIPS = 20


def accuracy_and_seconds(data: Any, settings: dict[str, Any], seed: int) -> tuple[float, float]:
    """On the chip that it was trained for, if there is one."""
    start = time.perf_counter()
    network = spikeport.train(data, seed=seed, **settings)
    seconds = time.perf_counter() - start
    profile = settings.get("profile", "ideal")
    report = spikeport.validate(network, data, profile=profile, chips=UNSEEN_CHIPS, cross_check=0)
    return report.accuracy["analytic" if profile == "ideal" else "deployed"], seconds


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("studies", nargs="+", choices=STUDIES)
    given = arguments.parse_args()
    header("Data", "Flags", "Median accuracy", "Each seed", "Slowest run")
    for name, settings, seeds in (case for study in given.studies for case in STUDIES[study]):
        data = load_data(getattr(given, name, name))
        found = [accuracy_and_seconds(data, settings, seed) for seed in range(seeds)]
        scores, seconds = zip(*found, strict=True)
        flags = " ".join(f"--{key} {value}" for key, value in settings.items())
        flags = flags.replace("profile", "for").replace("_", "-")
        each = ", ".join(f"{100 * score:.2f}" for score in scores)
        row([name, f"`{flags}`", percent(statistics.median(scores)), each, f"{max(seconds):.0f} s"])


if __name__ == "__main__":
    main()
