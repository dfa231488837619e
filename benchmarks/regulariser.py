"""Accuracy against steps and energy on loihi1, with and without the time-window regulariser."""

from pathlib import Path
from typing import Any

from matplotlib.ticker import LogLocator

import spikeport
from benchmarks.common import header, parser, row, save_figure
from spikeport.data.loading import load_data
from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.results.wording import energy, percent

STEPS = (4, 8, 16, 32, 64, 128)
# All settings were chosen on images held out of the training split.
COMMON = {"inputs": 128, "epochs": 36, "input_dropout": 0.1, "label_smoothing": 0.0}
RECIPES: dict[str, tuple[dict[str, Any], str]] = {
    "no regulariser": ({}, GREY),
    "--window 3": ({"window": 3.0}, BLUE),
    "--for loihi1 --steps 8": ({"profile": "loihi1", "steps": 8}, ORANGE),
}


def draw(reports: dict[str, list[Any]], folder: Path) -> None:
    figure, (by_steps, by_energy) = new_figure(3.4, 2, sharey=True)
    for name, own in reports.items():
        accuracy, colour = [100 * report.accuracy.deployed for report in own], RECIPES[name][1]
        by_steps.plot(STEPS, accuracy, "o-", color=colour, label=name)
        by_energy.plot([1e6 * report.energy.joules for report in own], accuracy, "o-", color=colour)
    by_steps.set(xscale="log", xlabel="Steps per window", ylabel="Test accuracy (%)")
    by_steps.set_xticks(STEPS, map(str, STEPS))
    by_steps.minorticks_off()
    by_steps.legend(frameon=False)
    by_energy.set(xscale="log", xlabel="Estimated energy per sample (µJ)")
    by_energy.xaxis.set_major_locator(LogLocator(2))
    by_energy.xaxis.set_major_formatter("{x:g}")
    by_energy.minorticks_off()
    save_figure(figure, folder, "regulariser")


def main() -> None:
    given = parser(__doc__).parse_args()
    data, reports = load_data(given.fashion), {}
    header("Training", "Analytic", *(f"{steps} steps" for steps in STEPS))
    for name, (settings, _) in RECIPES.items():
        network = spikeport.train(data, **COMMON, **settings)
        reports[name] = own = [
            spikeport.validate(network, data, profile="loihi1", steps=steps, cross_check=0)
            for steps in STEPS
        ]
        cells = (f"{percent(each.accuracy.deployed)}, {energy(each.energy)}" for each in own)
        row([name, percent(own[0].accuracy.analytic), *cells])
    draw(reports, given.figures)


if __name__ == "__main__":
    main()
