"""Figures 4 and 5 of the paper, with its baselines. `docs/results.md` says what is cut."""

import copy
import math
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import spikeport
from benchmarks.common import header, parser, row, save_figure
from spikeport.constructions import minimum, relu
from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.results.wording import number

B = 10.0
COLOURS = (BLUE, ORANGE, "#009e73", GREY)
Pair = tuple[Tensor, Tensor]
Models = dict[str, Callable[[], nn.Module]]


def relu_network(*sizes: int) -> nn.Module:
    layers = [own for pair in pairwise(sizes) for own in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def paper_snn(features: int, inputs: int, hidden: list[int], outputs: int, b: float) -> nn.Module:
    """Clamped weights. A deep one also trains delays, and needs a varied start to learn at all."""
    options: dict[str, Any] = {"recipe": "clamp", "weight_bounds": (b, B), "max_delay": B}
    if len(hidden) == 1:
        return spikeport.AffineSNN(features, inputs, hidden, outputs, **options)
    options |= {"delays": "synapse", "centre": True}  # delays start in [0, 1]
    module = spikeport.AffineSNN(features, inputs, hidden, outputs, **options)
    for layer in module.spiking:
        layer.raw_weight.data.log_normal_(-3, 2).clamp_(b, B)
    return module


def epoch(module: Any, optimiser: Any, loss: Any, data: Pair, batch: int) -> float:
    """One pass over `data`; the mean of its batches' losses."""
    total = 0.0
    for part in torch.randperm(len(data[0])).split(batch):
        optimiser.zero_grad()
        value = loss(module(data[0][part]), data[1][part])
        value.backward()
        optimiser.step()
        for own in module.parameters():
            own.data.clamp_(-B, B)
        if hasattr(module, "project"):
            module.project()
        total += value.item() * len(part)
    return total / len(data[0])


@torch.no_grad()
def score(module: nn.Module, loss: Any, data: Pair) -> float:
    return loss(module(data[0]), data[1]).item()


def constructions(folder: Path) -> None:
    """4A and 4B."""
    x, eps = np.random.default_rng(0).uniform(-1, 1, (1000, 784)), np.logspace(-5, 0, 11)
    cases = {
        "A: minimum of 784": [abs(minimum(784, e)(x)[:, 0] - x.min(axis=1)).max() for e in eps],
        "B: max(x, 0)": [abs(relu(eps=e)(x[:, :1]) - x[:, :1].clip(0)).max() for e in eps],
    }
    figure, axes = new_figure(3, 2, sharey=True)
    header("Figure 4", "Largest error ÷ ε")
    for own, (title, errors) in zip(axes, cases.items(), strict=True):
        own.loglog(eps, np.maximum(errors, 1e-7), "o-", color=BLUE, label="largest error")
        own.loglog(eps, eps, "--", color=GREY, label="ε")
        own.set(title=title, xlabel="ε")
        row([title, number(max(errors / eps))])
    axes[0].set_ylabel("Error (at least 1e-7 is drawn)")
    axes[0].legend(frameon=False)
    save_figure(figure, folder, "figure-4ab")


def student_curve(build: Callable[[], nn.Module], seed: int, epochs: int) -> list[float]:
    torch.manual_seed(seed)
    teacher, x = relu_network(40, 20, 1), torch.rand(11_000, 40) * 2 - 1
    y, module, loss = teacher(x).detach(), build(), nn.functional.mse_loss
    optimiser, curve = torch.optim.Adam(module.parameters(), 1e-3, weight_decay=1e-5), []
    for _ in range(epochs):
        epoch(module, optimiser, loss, (x[:10_000], y[:10_000]), 100)
        curve.append(score(module, loss, (x[10_000:], y[10_000:])))
    return curve


def students(folder: Path, seeds: int = 5, epochs: int = 100) -> None:
    """4C."""
    models: Models = {
        "affine SNN": lambda: paper_snn(40, 40, [20], 1, 0.01),
        "shallow ReLU": lambda: relu_network(40, 20, 1),
        "signed SNN": lambda: spikeport.SignedSNN(40, 40, 20, 1),
        "linear": lambda: nn.Linear(40, 1),
    }
    figure, axes = new_figure(3.4)
    header("Figure 4C: median test MSE", "Epoch 10", f"Epoch {epochs}", "Its quartiles")
    for (name, build), colour in zip(models.items(), COLOURS, strict=True):
        curves = [student_curve(build, seed, epochs) for seed in range(seeds)]
        low, middle, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
        axes.semilogy(range(1, epochs + 1), middle, color=colour, label=name)
        axes.fill_between(range(1, epochs + 1), low, high, color=colour, alpha=0.2, linewidth=0)
        row([name, f"{middle[9]:.1e}", f"{middle[-1]:.1e}", f"{low[-1]:.1e} to {high[-1]:.1e}"])
    axes.set(xlabel="Epoch", ylabel="Test MSE: median and quartiles")
    axes.legend(frameon=False, ncols=2)
    save_figure(figure, folder, "figure-4c")


def best_fit(
    module: nn.Module, loss: Any, data: Pair, rate: float, batch: int, updates: int
) -> None:
    """Leave `module` as it was after the epoch with the lowest training loss."""
    optimiser, least, best = torch.optim.Adam(module.parameters(), rate), math.inf, None
    for _ in range(math.ceil(updates / math.ceil(len(data[0]) / batch))):
        before = copy.deepcopy(module.state_dict())
        if (value := epoch(module, optimiser, loss, data, batch)) < least:
            # The loss of a single batch is that of the parameters before its step.
            least = value
            best = before if len(data[0]) <= batch else copy.deepcopy(module.state_dict())
    module.load_state_dict(best)


def generalisation(
    axes: Any, models: Models, draw: Callable[[int], Pair], loss: Any, sizes: list[int], *fit: Any
) -> None:
    header(axes.get_title(), *(f"{size:,} samples" for size in sizes))
    for (name, build), colour in zip(models.items(), COLOURS, strict=False):
        losses = np.empty((3, len(sizes)))
        for seed, index in np.ndindex(losses.shape):
            torch.manual_seed(seed)
            test, train, module = draw(3000), draw(sizes[index]), build()
            best_fit(module, loss, train, *fit)
            losses[seed, index] = score(module, loss, test)
        mean, error = losses.mean(axis=0), losses.std(axis=0, ddof=1) / math.sqrt(len(losses))
        axes.loglog(sizes, mean, "o-", color=colour, label=name)
        axes.fill_between(sizes, mean - error, mean + error, color=colour, alpha=0.2, linewidth=0)
        row([name, *(f"{m:.2g} ± {e:.1g}" for m, e in zip(mean, error, strict=True))])
    axes.set(xlabel="Training samples", ylabel="Test loss: mean and standard error")
    axes.legend(frameon=False)


def regression(folder: Path) -> None:
    """5A."""

    def draw(count: int) -> Pair:
        x = torch.rand(count, 1) * 2 - 1
        return x, x / 4 + x**2

    models: Models = {
        "affine SNN": lambda: paper_snn(1, 10, [100] * 10, 1, 0.1),
        "shallow ReLU": lambda: relu_network(1, 30_000, 1),
        "deep ReLU": lambda: relu_network(1, *[100] * 10, 1),
    }
    figure, axes = new_figure(3.4)
    axes.set_title("Figure 5A: x/4 + x², test MSE")
    generalisation(axes, models, draw, nn.functional.mse_loss, [5, 20, 100, 10_000], 1e-3, 50, 2000)
    save_figure(figure, folder, "figure-5a")


def classification(folder: Path) -> None:
    """5B."""

    def draw(count: int) -> Pair:
        x, y = draw(count, int(torch.randint(2**31, ())))
        return torch.tensor(x).float(), torch.tensor(y)

    models: Models = {
        "affine SNN": lambda: paper_snn(4, 40, [100] * 4, 3, 0.1),
        "shallow ReLU": lambda: relu_network(4, 4000, 3),
        "deep ReLU": lambda: relu_network(4, *[100] * 4, 3),
    }
    figure, axes = new_figure(3.4)
    axes.set_title("Figure 5B: Yin-Yang, test cross-entropy")
    loss = nn.functional.cross_entropy
    generalisation(axes, models, draw, loss, [10, 50, 400, 5000], 1e-2, 100, 3000)
    save_figure(figure, folder, "figure-5b")


FIGURES = {"4ab": constructions, "4c": students, "5a": regression, "5b": classification}


def main() -> None:
    own = parser(__doc__)
    own.add_argument("--only", nargs="+", choices=FIGURES, default=FIGURES)
    given = own.parse_args()
    for name in given.only:
        FIGURES[name](given.figures)
        print()


if __name__ == "__main__":
    main()
