"""The figures of each kind of result."""

from typing import TYPE_CHECKING, Any

import numpy as np

from spikeport.reports import comparison_figures
from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.reports.chip_figures import chip_figures
from spikeport.reports.finetuning_figures import finetuning_curve
from spikeport.reports.sweep_figures import sweep_figures
from spikeport.reports.tuning_figures import energy_against_labels
from spikeport.results.comparison import Comparison
from spikeport.results.records.budget import Budget
from spikeport.results.records.examples import Example, Histogram, Signals, TrainsExample
from spikeport.results.report import Report
from spikeport.results.sweep import Sweep
from spikeport.results.tuning import Trial, Tuning

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_VECTOR_MARKS, _MOST_PANELS = 5000, 6


def figures(result: Report | Comparison | Sweep | Tuning) -> "dict[str, Figure]":
    """The figures of a report, comparison, sweep or tuning, by name. A notebook shows each."""
    if isinstance(result, Sweep):
        return sweep_figures(result)
    if isinstance(result, Comparison):
        return {
            "compare": comparison_figures.overview(result),
            "tradeoff": comparison_figures.tradeoff(result),
        }
    if isinstance(result, Tuning):
        drawn = {"tune": _trials(result)}
        if any(trial.energy.lower_bound_joules for trial in result.trials):
            drawn["tune-energy"] = energy_against_labels(result)
        return drawn
    trains = isinstance(result.example, TrainsExample)
    shown, covered = f"Sample {result.example.sample}", "All samples"
    if result.instances > 1:
        shown += f" on chip instance {result.example.chip}"
        covered += f" on all {result.instances} chip instances"
    drawn = {"raster": (_trains if trains else _raster)(result.example, shown)}
    drawn["deviation"] = _distribution(result.histogram, covered)
    if not (trains or result.recorded):  # neither holds potentials
        drawn["traces"] = _traces(result.example, shown)
    if result.signals:
        drawn["signals"] = _signals(result.signals, result.instances > 1)
    if runs := result.mapping.finetuning:
        drawn["finetuning"] = finetuning_curve(runs[-1], result.task == "classify")
    if result.budget and result.budget.largest:
        drawn["budget"] = _budget(result.budget)
    return drawn | chip_figures(result.placement, result.timing)


def _raster(example: Example, shown: str) -> "Figure":
    figure, (times, gaps) = new_figure(4.2, 2, sharey=True, width_ratios=[2.4, 1])
    neurons = example.first_neuron + np.arange(len(example.analytic))
    inside, fired = example.analytic <= 1, np.isfinite(example.deployed)
    style = {"rasterized": len(neurons) > _MOST_VECTOR_MARKS, "linestyle": "none"}
    open_circle = {"marker": "o", "markerfacecolor": "none", "markersize": 5, "color": BLUE}
    times.plot(example.analytic[inside], neurons[inside], label="analytic", **open_circle, **style)
    times.plot(
        example.deployed[fired], neurons[fired], "|", color=ORANGE, label="deployed", **style
    )
    if not fired.all():
        times.plot(
            np.ones((~fired).sum()), neurons[~fired], ">", ms=3, color=GREY, label="silent", **style
        )
    gaps.plot(
        (example.deployed - example.analytic)[fired], neurons[fired], ".", color=ORANGE, **style
    )
    if example.bounds:
        low, high = (
            np.minimum(end, 1) - example.analytic[example.outputs] for end in example.bounds
        )
        bounds = {"color": "#c8c8c8", "zorder": 0, "rasterized": style["rasterized"]}
        gaps.hlines(neurons[example.outputs], low, high, label="proven bounds", **bounds)
    gaps.axvline(0, color=GREY, linewidth=0.8)
    for end in example.level_ends[:-1] if len(example.level_ends) < 30 else ():
        for axes in (times, gaps):
            axes.axhline(neurons[end] - 0.5, color=GREY, linewidth=0.5, linestyle=":")
    times.set(xlabel="Time since the window began (windows)", ylabel="Neuron", xlim=(0, 1.03))
    times.yaxis.get_major_locator().set_params(integer=True)
    gaps.set(xlabel="Deviation (windows)")
    gaps.ticklabel_format(axis="x", scilimits=(-2, 2))
    gaps.xaxis.labelpad = 14
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    times.set_title(f"{shown}, which deviates most", loc="left")
    return figure


def _trains(example: TrainsExample, shown: str) -> "Figure":
    """A panel for each level that fires, with the model's spikes over the chip's."""
    from matplotlib.ticker import MaxNLocator

    fired = np.concatenate([example.analytic[1], example.deployed[1]])
    levels = np.unique(np.searchsorted(example.level_ends, fired, "right"))[-_MOST_PANELS:]
    levels = levels if len(levels) else np.array([len(example.level_ends) - 1])
    starts, sizes = (0, *example.level_ends), np.diff((0, *example.level_ends))
    heights = np.clip(sizes[levels] / 16, 0.9, 2.4)
    figure, panels = new_figure(
        0.9 + heights.sum(), nrows=len(levels), sharex=True, squeeze=False, height_ratios=heights
    )
    marks = {"chip": ("s", 4.5, ORANGE), "model": ("o", 2.0, BLUE)}
    for axes, level in zip(panels[:, 0], levels, strict=True):
        scale = min(1.0, max(0.25, 60 / max(sizes[level], example.steps / 2)))
        for label, (steps, neurons) in ("chip", example.deployed), ("model", example.analytic):
            own = (neurons >= starts[level]) & (neurons < starts[level + 1])
            marker, size, colour = marks[label]
            style = {"color": colour, "markersize": size * scale, "markeredgewidth": 0}
            style |= {"label": label, "rasterized": own.sum() > _MOST_VECTOR_MARKS}
            axes.plot(steps[own], neurons[own] - starts[level], marker, **style)
        axes.set_ylabel(f"Neuron of\n{(example.level_names[level] or '')[-16:]}", parse_math=False)
        axes.set(xlim=(-1, example.steps), ylim=(-0.7, sizes[level] - 0.3))
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    axes.set(xlabel="Step" if example.whole else "Step, of the first ones only")
    handles = axes.get_legend_handles_labels()
    figure.legend(
        *handles, loc="outside upper right", ncols=2, frameon=False, markerscale=1 / scale
    )
    panels[0, 0].set_title(f"{shown}, which deviates most", loc="left")
    return figure


def _signals(shown: Signals, many_chips: bool) -> "Figure":
    """A panel for each output, with the model's trace over the chip's."""
    count, steps = len(shown.outputs), shown.first_step + np.arange(len(shown.analytic))
    figure, panels = new_figure(1.2 + 1.4 * count, nrows=count, sharex=True, squeeze=False)
    for k, axes in enumerate(panels[:, 0]):
        if shown.targets is not None:
            axes.plot(steps, shown.targets[:, k], color="#bbbbbb", linewidth=1, label="target")
        axes.plot(steps, shown.deployed[:, k], color=ORANGE, linewidth=2.2, label="chip")
        axes.plot(steps, shown.analytic[:, k], color=BLUE, linewidth=0.9, label="model")
        axes.set(ylabel=f"Output {shown.outputs[k]}")
    axes.set(xlabel="Step")
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.ticklabel_format(axis="x", style="plain", useOffset=False)
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper right", ncols=3, frameon=False)
    title = f"Sample {shown.sample}" + (f" on chip instance {shown.chip}" if many_chips else "")
    panels[0, 0].set_title(f"{title}, around the largest output error", loc="left")
    return figure


def _traces(example: Example, shown: str) -> "Figure":
    figure, axes = new_figure(3.4)
    for column, neuron in enumerate(example.trace_neurons):
        times = example.trace_times[:, column]
        before = times <= example.deployed[neuron] + 1e-9
        (line,) = axes.plot(
            times[before],
            example.potentials[before, column],
            label=f"neuron {example.first_neuron + neuron}",
        )
        axes.plot(example.analytic[neuron], 1, "o", color=line.get_color(), markerfacecolor="none")
    axes.axhline(1, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Time since the window began (windows)", ylabel="Potential / threshold")
    axes.set(xlim=(0, None), ylim=(-0.03, 1.25))
    axes.set_title(f"{shown}: output neurons; circles mark analytic spikes", loc="left")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _distribution(histogram: Histogram, covered: str) -> "Figure":
    figure, axes = new_figure(3.0)
    used = np.flatnonzero(histogram.early + histogram.late)
    if len(used):
        edges, shown = histogram.edges[used[0] : used[-1] + 2], slice(used[0], used[-1] + 1)
        axes.stairs(histogram.late[shown], edges, color=ORANGE, fill=True, alpha=0.6, label="late")
        axes.stairs(histogram.early[shown], edges, color=BLUE, linewidth=1.6, label="early")
        axes.set(xscale="log")
        axes.legend(frameon=False)
    axes.set(xlabel="Size of the deviation (windows)", ylabel="Output spikes")
    exact = f"; {histogram.exact:,} more are exact" if histogram.exact else ""
    axes.set_title(f"{covered}{exact}", loc="left")
    return figure


def _budget(budget: Budget) -> "Figure":
    shares = {effect.name: effect.share for effect in (*budget.effects, budget.interaction)}
    shown = {name: 100 * share for name, share in shares.items() if share is not None}
    figure, axes = new_figure(0.9 + 0.3 * len(shown))
    colours = [ORANGE if name == budget.largest else GREY for name in shown]
    axes.bar_label(axes.barh(list(shown), shown.values(), color=colours), fmt="{:z.0f}", padding=3)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.margins(x=0.08)
    axes.set(xlabel="Share of the mean squared deviation (%)")
    return figure


def _trials(tuning: Tuning) -> "Figure":
    """A panel for each setting that was varied."""
    names = list(dict.fromkeys(trial.setting for trial in tuning.trials))
    figure, panels = new_figure(3.6, len(names), sharey=True, squeeze=False)
    measure, limit = next(iter(tuning.target.items()))
    titles = {
        "min_agreement": "Labels changed (%)",
        "max_deviation": "Largest deviation (windows)",
        "max_output_error": "Largest output error",
    }
    for axes, name in zip(panels[0], names, strict=True):
        fitting = [
            trial for trial in tuning.trials if trial.setting == name and trial.miss is not None
        ]
        for stream in dict.fromkeys(trial.stream for trial in fitting):
            _trial_points(axes, [t for t in fitting if t.stream == stream], measure, tuning)
        target = 100 * (1 - limit) if measure == "min_agreement" else limit
        axes.axhline(target, color=GREY, linewidth=0.8, linestyle="--", label="target")
    panels[0, 0].set(ylabel=f"{titles[measure]}, simulated")
    panels[0, -1].legend(frameon=False)
    return figure


def _trial_points(axes: Any, trials: list[Trial], measure: str, tuning: Tuning) -> None:
    """Against energy where that is known and varies, else against the setting."""
    errors = [
        100 * (1 - (trial.agreement or 0))
        if measure == "min_agreement"
        else (trial.deviation if measure == "max_deviation" else trial.output_error).max or 0
        for trial in trials
    ]
    flag = "--" + trials[0].setting.replace("_", "-")
    costs = [trial.energy.joules or 0 for trial in trials]
    label = f"Estimated chip energy per sample (J), by {flag}"
    panel = [t for t in tuning.trials if t.setting == trials[0].setting and t.miss is not None]
    energies = [trial.energy.joules or 0 for trial in panel]
    if not 0 < 1.05 * min(energies) < max(energies):
        costs, label = [trial.value for trial in trials], flag
    style = {"linestyle": "--", "marker": "s", "label": "streamed"} if trials[0].stream else {}
    axes.plot(costs, errors, color=BLUE, **({"marker": "o"} | style))
    for trial, cost, error in zip(trials, costs, errors, strict=True):
        axes.annotate(f"{trial.value:g}", (cost, error), (3, 5), textcoords="offset points", size=8)
        if tuning.chose(trial):
            axes.plot(cost, error, "o", color=ORANGE, markersize=9, label="chosen")
    least = min(min(line.get_ydata()) for line in axes.lines)
    axes.set(xscale="log", yscale="log" if least > 0 else "linear", xlabel=label)
