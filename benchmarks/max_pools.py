"""The labels that snnTorch's tutorial-6 network keeps when a chip stands in for its max-pools.

It is trained briefly on MNIST, for about a minute on one core.
"""

from pathlib import Path
from typing import Any

import numpy as np
import snntorch as snn
import torch
from snntorch import functional, surrogate, utils
from torch import nn

import spikeport
from benchmarks.common import header, parser, row
from spikeport.data.loading import load_data
from spikeport.data.samples import Samples

STEPS, BATCH, BATCHES, CALIBRATION_SAMPLES, TEST_SAMPLES = 50, 32, 300, 500, 2000


def tutorial_6() -> nn.Sequential:
    def leaky(output: bool = False) -> nn.Module:
        gradient = surrogate.fast_sigmoid(slope=25)
        return snn.Leaky(beta=0.5, spike_grad=gradient, init_hidden=True, output=output)

    return nn.Sequential(
        *(nn.Conv2d(1, 12, 5), nn.MaxPool2d(2), leaky()),
        *(nn.Conv2d(12, 64, 5), nn.MaxPool2d(2), leaky()),
        *(nn.Flatten(), nn.Linear(64 * 4 * 4, 10), leaky(output=True)),
    )


def train(net: nn.Sequential, x: np.ndarray, y: np.ndarray) -> None:
    optimiser, loss = torch.optim.Adam(net.parameters(), lr=1e-2), functional.ce_rate_loss()
    for batch in torch.randperm(len(x)).split(BATCH)[:BATCHES]:
        utils.reset(net)
        pooled = net[:2](torch.tensor(x[batch]))  # it is the same in every step
        spikes = torch.stack([net[2:](pooled)[0] for _ in range(STEPS)])
        optimiser.zero_grad()
        loss(spikes, torch.tensor(y[batch])).backward()
        optimiser.step()


def images(samples: Samples) -> tuple[np.ndarray, np.ndarray]:
    x = samples.rows().astype(np.float32).reshape(-1, 1, 28, 28)
    return x / x.max(), samples.targets.astype(np.int64).ravel()


def validated(mnist: Any, weights: Path | None, limit: int = TEST_SAMPLES) -> Any:
    """The report on `loihi2`. The network is trained unless the file `weights` exists."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data, net = load_data(mnist), tutorial_6()
    (x, y), test = images(data.train), tuple(each[:limit] for each in images(data.test))
    if weights and weights.exists():
        net.load_state_dict(torch.load(weights, weights_only=True), strict=False)
    else:
        train(net, x, y)
    if weights:
        torch.save(dict(net.named_parameters()), weights)
    calibration = x[:CALIBRATION_SAMPLES], y[:CALIBRATION_SAMPLES]
    return spikeport.validate(
        net, test, profile="loihi2", steps=STEPS, calibration=calibration, cross_check=0
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--limit", type=int, default=TEST_SAMPLES, help="the images to score")
    arguments.add_argument("--weights", type=Path, help="keeps the trained weights between runs")
    given = arguments.parse_args()
    report = validated(given.mnist, given.weights, given.limit)
    header("Max-pools alone", "`loihi2`", "`--plain`", "Model's accuracy", "On `loihi2`")
    kept = report.agreement_max_pools, report.agreement, report.agreement_plain
    right = report.accuracy.analytic, report.accuracy.deployed
    row([f"{100 * share:.1f} %" for share in (*kept, *right)])


if __name__ == "__main__":
    main()
