"""Dense against direct encoders, and both against a ReLU network on the host alone."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import spikeport
from benchmarks.common import header, parser, row
from hardware_profiles.host_profiles import load_host
from spikeport.data.loading import load_data
from spikeport.results.wording import energy, number, percent, quantity, system_energy

# All settings were chosen on training images that were held out.
ACCURATE = {
    "fashion": {"encoder": "direct", "hidden": 600, "epochs": 12},
    "mnist": {"encoder": "direct", "hidden": 500, "epochs": 12, "shift": 1},
}
CHEAP = {
    "dense": {"inputs": 64, "hidden": 100, "epochs": 20, "window": 3.0, "event_weight": 0.5},
    "direct": {"encoder": "direct", "hidden": 200, "epochs": 10, "event_weight": 0.5},
}
CHEAP["direct"] |= {"window": 0.3, "window_weight": 0.02}
MAPPING = {"dense": {"window": 3.3}, "direct": {"window": 0.4}}
TITLES = ("Accuracy", "Host multiply-adds", "Synaptic events", "Steps", "Chip energy", "With host")


def trained(name: str, data: Any, folder: Path, options: dict[str, Any]) -> Any:
    path, start = folder / f"{name}.safetensors", time.perf_counter()
    if not path.exists():
        torch.set_num_threads(1)  # another number of threads rounds sums otherwise
        spikeport.train(data, path, **options)
        print(f"Trained {name} in {time.perf_counter() - start:.0f} s", flush=True)
    return spikeport.load(path)


def line(name: str, report: Any) -> None:
    sizes = (report.counts.host_macs, report.counts.synaptic_events, report.timing.steps)
    costs = (energy(report.energy), system_energy(report.energy))
    row([name, percent(report.accuracy.deployed), *map(number, sizes), *costs])
    print(f"  analytic {percent(report.accuracy.analytic)}, agreement {percent(report.agreement)}")


def accurate(given: Any, folder: Path) -> None:
    header("Direct encoder on `loihi1`", *TITLES)
    for name, options in ACCURATE.items():
        data = load_data(getattr(given, name))
        network = trained(name, data, folder, options)
        line(name, spikeport.validate(network, data, profile="loihi1", cross_check=0))


def relu_network(data: Any, width: int) -> tuple[float, int]:
    """The test accuracy and the multiply-adds of a network with one hidden layer."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    x, y = torch.tensor(data.train.rows()).float(), torch.tensor(data.train.y).long()
    module = nn.Sequential(nn.Linear(784, width), nn.ReLU(), nn.Linear(width, 10))
    optimiser, updates = torch.optim.Adam(module.parameters()), 6000
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=updates)
    for batch in torch.randint(len(x), (updates, 200)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x[batch]), y[batch], label_smoothing=0.1).backward()
        optimiser.step()
        schedule.step()
    labels = module(torch.tensor(data.test.rows()).float()).argmax(dim=1).numpy()
    return float(np.mean(labels == data.test.y)), (784 + 10) * width


def tuned(name: str, data: Any, folder: Path) -> Any:
    """The report on one of the cheap networks."""
    network = trained(name, data, folder, CHEAP[name])
    some = data.train.rows(slice(6000))  # tuning maps many times, and needs no more than this
    target = {"min_agreement": 0.97, "margin": 0.005, **MAPPING[name]}
    return spikeport.tune(network, data, profile="loihi1", calibration=some, **target).report


def cheap(given: Any, folder: Path) -> None:
    data = load_data(given.fashion)
    header("Fashion-MNIST", *TITLES)
    for name in CHEAP:
        line(name, tuned(name, data, folder))
    for width in (32, 200):
        accuracy, macs = relu_network(data, width)
        joules = quantity(macs * load_host().multiply_add, "J")
        row([f"ReLU, 784-{width}-10", percent(accuracy), number(macs), "", "", "", joules])


def events(given: Any, folder: Path) -> None:
    """MNIST as lists of events: a bright pixel fires early, and a black one not at all."""
    data, lists = load_data(given.mnist), {}
    for name, split in (("train", data.train), ("test", data.test)):
        sample, neuron = np.nonzero(pixels := split.rows())
        lists[name] = folder / f"{name}-events.npz"
        times = 1 - pixels[sample, neuron]
        np.savez(lists[name], sample=sample, neuron=neuron, time=times, label=split.y)
    options = {"encoder": "none", "inputs": 784, "hidden": 200, "epochs": 5}
    network = trained("events", lists["train"], folder, options)
    deployment = spikeport.map(network, "loihi1", lists["train"])
    print(spikeport.validate(deployment, lists["test"]))
    print(
        spikeport.export(deployment, "brian2", folder / "export", verify=lists["test"], force=True)
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="+", choices=("accurate", "cheap", "events"))
    arguments.add_argument("--keep", type=Path, help="a folder that keeps the trained models")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for part in given.parts:
            globals()[part](given, given.keep or Path(scratch))


if __name__ == "__main__":
    main()
