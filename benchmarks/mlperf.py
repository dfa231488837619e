"""MLPerf Tiny's networks on Loihi 1: labels kept, steps, cores and energy.

`mobilenet` tests that a MobileNetV2 fits. It is first trained briefly on the CIFAR-10 images,
enlarged to 96 × 96.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

import spikeport
from benchmarks.common import header, parser, row
from spikeport.results.wording import number, percent

PARTS = ("kws", "resnet8", "mobilenet")
# Each stage's expansion, channels at a width of 0.35, blocks and first stride.
STAGES = [(1, 8, 1, 1), (6, 8, 2, 2), (6, 16, 3, 2), (6, 24, 4, 2), (6, 32, 3, 1)]
STAGES += [(6, 56, 3, 2), (6, 112, 1, 1)]


def measured(title: str, model: Any, data: Any, steps: int, **options: Any) -> Any:
    report = spikeport.validate(
        model, data, profile="loihi1", steps=steps, cross_check=0, **options
    )
    shares = (report.agreement, report.accuracy and report.accuracy.deployed)
    sizes = map(number, (steps, report.timing.run_steps, report.placement.cores))
    joules = report.energy.joules or report.energy.lower_bound_joules
    energy = "≥ " * (report.energy.joules is None) + f"{1e3 * joules:.3g} mJ"
    row([title, *sizes, *map(percent, shares), energy])
    return report


def kws(given: Any) -> None:
    for steps in (8, 16, 32):
        measured("Keyword spotter", given.mlperf / "mlperf-kws.onnx", given.keywords, steps)


def resnet8(given: Any) -> None:
    for title, name in (("ResNet-8", "resnet8"), ("ResNet-8, quantised", "resnet8-qdq")):
        measured(title, given.mlperf / f"mlperf-{name}.onnx", given.cifar10, 128)


def convolution(before: int, after: int, size: int = 1, stride: int = 1) -> list[nn.Module]:
    """Past the first layer, a kernel of 3 × 3 reads one channel."""
    groups = before if size > 1 and before == after else 1
    layer = nn.Conv2d(before, after, size, stride, size // 2, groups=groups, bias=False)
    return [layer, nn.BatchNorm2d(after), nn.ReLU6()]


class Bottleneck(nn.Sequential):
    def __init__(self, before: int, after: int, expansion: int, stride: int) -> None:
        wide = before * expansion
        expand = convolution(before, wide) * (expansion > 1)
        super().__init__(
            *expand, *convolution(wide, wide, 3, stride), *convolution(wide, after)[:2]
        )
        self.skips = stride == 1 and before == after

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x) if self.skips else super().forward(x)


def mobilenet_v2(classes: int) -> nn.Module:
    layers, before = convolution(3, 16, 3, 2), 16
    for expansion, after, blocks, stride in STAGES:
        for block in range(blocks):
            layers.append(Bottleneck(before, after, expansion, 1 if block else stride))
            before = after
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, classes)]
    return nn.Sequential(*layers, *convolution(before, 1280), *head)


def mobilenet(given: Any) -> None:
    data = dict(np.load(given.cifar10))
    for key in ("x", "x_train"):
        small = torch.tensor(data[key]) / 127.5 - 1
        data[key] = nn.functional.interpolate(small, size=96, mode="bilinear").numpy()
    torch.manual_seed(0)
    module = mobilenet_v2(classes=10)
    train(module, torch.tensor(data["x_train"]), torch.tensor(data["y_train"]).long())
    report = measured("MobileNetV2", module.eval(), data, 128, limit=200)
    print(f"{len(report.levels)} levels, {report.mapping.synapses:,} synapses,", report.accuracy)


def train(module: nn.Module, x: torch.Tensor, y: torch.Tensor, epochs: int = 8) -> None:
    """With random weights, it would amplify any error far more than a real network does."""
    batches = [rows for _ in range(epochs) for rows in torch.randperm(len(x)).split(25)]
    optimiser = torch.optim.AdamW(module.to(memory_format=torch.channels_last).parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--mlperf", type=Path, help="the folder with the files mlperf-*.onnx")
    arguments.add_argument("--keywords", type=Path, help="the keyword spotter's inputs, as DATA")
    arguments.add_argument("--cifar10", type=Path, help="an .npz file of images, channels first")
    arguments.add_argument("parts", nargs="+", choices=PARTS)
    given = arguments.parse_args()
    header("Network", "`--steps`", "Steps per sample", "Cores", "Labels kept", "Accuracy", "Energy")
    for part in given.parts:
        globals()[part](given)


if __name__ == "__main__":
    main()
