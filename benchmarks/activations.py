"""Replace a smooth activation as its refusal advises, fine-tune, and map the result."""

from typing import Any

import numpy as np
import torch
from torch import nn

import spikeport
from benchmarks.common import header, parser, row
from spikeport.data.loading import load_data
from spikeport.results.wording import percent

TRAINED_WITH = {
    nn.GELU: nn.ReLU,
    nn.SiLU: nn.ReLU,
    nn.ELU: nn.ReLU,
    nn.Mish: nn.ReLU,
    nn.Softplus: nn.ReLU,
    nn.Hardswish: nn.ReLU,
    nn.Tanh: nn.Hardtanh,
    nn.Sigmoid: nn.Hardsigmoid,
    nn.LeakyReLU: None,
    nn.ReLU: None,
}
IMAGES, BATCH = 20_000, 64


def network(activation: Any) -> nn.Sequential:
    first = [nn.Conv2d(1, 8, 5, 2), activation(), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(*first, nn.Linear(288, 32), activation(), nn.Linear(32, 10))


def train(module: nn.Module, x: Any, y: Any, epochs: int, rate: float) -> None:
    optimiser = torch.optim.Adam(module.parameters(), rate)
    for _ in range(epochs):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimiser.zero_grad()
            nn.functional.cross_entropy(module(x[rows]), y[rows]).backward()
            optimiser.step()


def main() -> None:
    data = load_data(parser(__doc__).parse_args().mnist)
    (x, y), (test_x, test_y) = (
        (
            torch.tensor(part.rows(slice(IMAGES)), dtype=torch.float32).reshape(-1, 1, 28, 28),
            torch.tensor(np.asarray(part.y[:IMAGES]), dtype=torch.long),
        )
        for part in (data.train, data.test)
    )

    def accuracy(outputs: Any) -> str:
        return percent(float((outputs.argmax(1) == test_y).float().mean()))

    header("Trained with", "Accuracy", "Replaced by", "At once", "Fine-tuned", "On `loihi1`")
    for smooth, straight in TRAINED_WITH.items():
        torch.manual_seed(0)
        train(module := network(smooth), x, y, epochs=3, rate=5e-3)
        cells = [f"`{smooth.__name__}`", accuracy(module(test_x)), "", "", ""]
        if straight:
            weights, module = module.state_dict(), network(straight)
            module.load_state_dict(weights)
            cells[2:4] = f"`{straight.__name__}`", accuracy(module(test_x))
            train(module, x, y, epochs=1, rate=1e-3)
            cells[4] = accuracy(module(test_x))
        deployment = spikeport.map(module, "loihi1", x[:1000].numpy(), steps=16)
        outputs = spikeport.simulate(deployment, test_x.numpy()).outputs
        row([*cells, accuracy(torch.tensor(outputs))])


if __name__ == "__main__":
    main()
