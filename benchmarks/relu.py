"""ReLU networks on chips: labels kept, time and memory.

`resnet18` needs huggingface_hub.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import spikeport
from benchmarks import peers
from benchmarks.common import header, parser, row
from benchmarks.processes import measure
from spikeport.data.loading import load_data
from spikeport.results.wording import number, percent

PARTS = ("lenet", "emulator", "commands", "resnet18")
LENET = [("loihi1", 8), ("loihi1", 16), ("loihi1", 32), ("loihi1-lava", 16)]
LENET += [("spinnaker1", 16), ("spinnaker2", 16), ("lif", None), ("ideal", None)]


def lenet(given: Any) -> None:
    data = load_data(given.mnist)
    header(
        *("Profile", "`--steps`", "Steps per sample", "Labels kept", "Accuracy", "Spikes"),
        *("Synaptic events", "Repeated spikes", "Overflows", "Largest output error"),
    )
    for profile, steps in LENET:
        report = spikeport.validate(given.lenet, data, profile=profile, steps=steps, cross_check=0)
        counts, shares = report.counts, (report.agreement, report.accuracy.deployed)
        work = (counts.spikes, counts.synaptic_events, counts.repeated, counts.overflows)
        work += (report.output_error.max,)
        sizes = map(number, (steps, report.timing.run_steps))
        row([f"`{profile}`", *sizes, *map(percent, shares), *map(number, work)])


def emulator(given: Any) -> None:
    data = load_data(given.mnist)
    deployment, x = spikeport.map(given.lenet, "loihi1", data, steps=16), data.test.rows(slice(20))
    theirs = peers.brian2_loihi(deployment, deployment.encode(x)[1], "numpy").times
    ours = spikeport.simulate(deployment, x).chip_times[:, deployment.program.n_inputs :]
    print(f"{(ours == theirs).sum():,} of {ours.size:,} spikes equal those of brian2-loihi.")
    with tempfile.TemporaryDirectory() as folder:
        print(spikeport.export(deployment, "brian2", folder, verify=x))


def validated(title: str, *arguments: Any, runs: int = 1) -> None:
    measure(title, "validate", *arguments, "--out", "report", runs=runs)
    report = json.loads(Path("report/report.json").read_text())
    keys = ("agreement", "accuracy", "output_error", "timing")
    print({key: report[key] for key in keys}, report["placement"]["cores"], "cores")


def commands(given: Any) -> None:
    flags = ("--profile", "loihi1", "--steps")
    measure("LeNet", "validate", given.lenet, given.mnist, *flags, 16)
    validated("ResNet-20", given.resnet20, given.cifar10, *flags, 128)


class Residual(nn.Module):
    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        stride = width // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
        )
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        shortcut = [nn.Conv2d(before, width, 1, stride, bias=False), nn.BatchNorm2d(width)]
        self.downsample = nn.Sequential(*shortcut * (stride > 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18(given: Any) -> None:
    """A test of scale. Its inputs are CIFAR-10 images, enlarged to 224 × 224."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    layers = {
        "conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        "bn1": nn.BatchNorm2d(64),
        "relu": nn.ReLU(),
    }
    layers["maxpool"] = nn.MaxPool2d(3, 2, 1)
    for index, width in enumerate((64, 128, 256, 512), start=1):
        blocks = Residual(max(width // 2, 64), width), Residual(width, width)
        layers[f"layer{index}"] = nn.Sequential(*blocks)
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flat": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    module = nn.Sequential()
    for name, layer in layers.items():
        module.add_module(name, layer)
    module.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    with np.load(given.cifar10) as data:
        small = torch.tensor(np.concatenate([data["x"][:32], data["x_train"][:200]])) / 255
    x = nn.functional.interpolate((small - 0.45) / 0.225, size=224, mode="bilinear")
    torch.onnx.export(module.eval(), (x[:1],), "resnet18.onnx", dynamo=False)
    np.savez("x.npz", x=x[:32], x_train=x[32:])
    validated("ResNet-18", "resnet18.onnx", "x.npz", "--profile", "loihi2")


def main() -> None:
    arguments = parser(__doc__)
    for name in ("lenet", "resnet20", "cifar10"):
        arguments.add_argument(f"--{name}", type=lambda path: Path(path).resolve())
    arguments.add_argument("parts", nargs="+", choices=PARTS)
    given = arguments.parse_args()
    given.mnist = Path(given.mnist).resolve() if Path(given.mnist).exists() else given.mnist
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in given.parts:
            globals()[part](given)


if __name__ == "__main__":
    main()
