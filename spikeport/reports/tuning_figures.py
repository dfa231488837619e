"""What the labels that `tune` keeps cost, beside what the hosts would need."""

from typing import TYPE_CHECKING, Any

from mapper.options import flag
from spikeport.reports.canvas import GREY, new_figure
from spikeport.results.tuning import Trial, Tuning
from spikeport.results.wording import number

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def energy_against_labels(tuning: Tuning) -> "Figure":
    """A host's line is the work that the chip spares it, so one curve serves every host."""
    figure, axes = new_figure(4.8)
    priced = [trial for trial in tuning.trials if trial.energy.lower_bound_joules]
    for kind in dict.fromkeys(_kind(trial) for trial in priced):
        _curves(axes, tuning, [trial for trial in priced if _kind(trial) == kind])
    labelled = all(trial.agreement is not None for trial in priced)
    if (target := tuning.target.get("min_agreement")) is not None:
        axes.axvline(100 * target, color=GREY, linewidth=0.8, linestyle="--", label="target")
    axes.set(
        xlabel="Labels kept in simulation (%)" if labelled else "Largest simulated output error"
    )
    axes.set(ylabel="The chip's estimated energy per sample (J)", yscale="log")
    axes.margins(0.06)
    _hosts(axes, tuning.spared_joules)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def _kind(trial: Trial) -> str:
    return flag(trial.setting) + (" --stream" if trial.stream else "")


def _place(trial: Trial) -> float:
    return (trial.output_error.max or 0) if trial.agreement is None else 100 * trial.agreement


def _curves(axes: Any, tuning: Tuning, trials: list[Trial]) -> None:
    places, energies = list(map(_place, trials)), [trial.energy for trial in trials]
    costs = [energy.lower_bound_joules for energy in energies]
    known = all(energy.system_joules is not None for energy in energies)
    label = f"by {_kind(trials[0])}" + ("" if known else ", a lower bound")
    (line,) = axes.plot(places, costs, "o-", fillstyle="full" if known else "none", label=label)
    harsher = {
        "whole chips powered": (":", [energy.whole_chip_joules for energy in energies]),
        f"at {number(tuning.rate)} per second": ("-.", [e.at_rate_joules for e in energies]),
    }
    for name, (style, values) in harsher.items():
        if any(values) and values != costs:
            shown = [value or float("nan") for value in values]
            axes.plot(places, shown, "." + style, color=line.get_color(), label=f"{label}, {name}")
    for trial, place, cost in zip(trials, places, costs, strict=True):
        text = {"textcoords": "offset points", "size": 8, "color": line.get_color()}
        axes.annotate(f"{trial.value:g}", (place, cost), (4, 7 if trial.stream else -13), **text)
        if tuning.chose(trial):
            axes.plot(place, cost, "ko", fillstyle="none", markersize=12, label="chosen")


def _hosts(axes: Any, spared: dict[str, float]) -> None:
    """Names that would overlap move up, and a thread leads back to their line."""
    if not spared:
        axes.set_title(
            "No host is drawn: there is no baseline, or the chip spares it no work", size=10
        )
        return
    axes.set_title("Below a host's line, the chip saves that host more than it costs", size=10)
    for joules in spared.values():
        axes.axhline(joules, color=GREY, linewidth=0.6, zorder=1)
    low, high = axes.get_ylim()
    gap, height = (high / low) ** 0.04, 0.0
    side = axes.get_yaxis_transform()
    for name, joules in sorted(spared.items(), key=lambda pair: pair[1]):
        height = max(joules, height * gap)
        thread = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "relpos": (0, 0.5)}
        style = {"va": "center", "size": 9, "parse_math": False, "arrowprops": thread}
        axes.annotate(name[:30], (1, joules), (1.03, height), side, side, **style)
