"""Figures, drawn without pyplot so that the user's own back end is left alone."""

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from spikeport.validation.comparison import Comparison, Row
from spikeport.validation.report import Example, Histogram, Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#777777"
_MOST_VECTOR_MARKS = 5000


def figures(result: Report | Comparison) -> "dict[str, Figure]":
    """The figures of a report or a comparison, by name. A notebook shows each as it is."""
    if isinstance(result, Comparison):
        return {"compare": _comparison(result)}
    return {
        "raster": _raster(result.example),
        "traces": _traces(result.example),
        "deviation": _distribution(result.histogram),
    }


def render(figure: "Figure", kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=130)
    return buffer.getvalue()


def new_figure(height: float, columns: int = 1, **options: Any) -> "tuple[Figure, Any]":
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, height), layout="constrained")
    figure._repr_png_ = lambda: render(figure, "png")  # type: ignore[attr-defined]
    axes = figure.subplots(1, columns, **options)
    for own in np.atleast_1d(axes):
        own.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _raster(example: Example) -> "Figure":
    figure, (times, gaps) = new_figure(4.2, 2, sharey=True, width_ratios=[2.4, 1])
    neurons = np.arange(len(example.analytic))
    inside, fired = example.analytic <= 1, np.isfinite(example.deployed)
    style = {"rasterized": len(neurons) > _MOST_VECTOR_MARKS, "linestyle": "none"}
    open_circle = {"marker": "o", "markerfacecolor": "none", "markersize": 5, "color": BLUE}
    times.plot(example.analytic[inside], neurons[inside], label="analytic", **open_circle, **style)
    times.plot(
        example.deployed[fired], neurons[fired], "|", color=ORANGE, label="simulated", **style
    )
    if not fired.all():
        times.plot(
            np.ones((~fired).sum()), neurons[~fired], ">", ms=3, color=GREY, label="silent", **style
        )
    gaps.plot(
        (example.deployed - example.analytic)[fired], neurons[fired], ".", color=ORANGE, **style
    )
    gaps.axvline(0, color=GREY, linewidth=0.8)
    for end in example.level_ends[:-1] if len(example.level_ends) < 30 else ():
        for axes in (times, gaps):
            axes.axhline(end - 0.5, color=GREY, linewidth=0.5, linestyle=":")
    times.set(xlabel="Time since the first input (windows)", ylabel="Neuron", xlim=(0, 1.03))
    times.yaxis.get_major_locator().set_params(integer=True)
    gaps.set(xlabel="Deviation (windows)")
    gaps.ticklabel_format(axis="x", scilimits=(-2, 2))
    gaps.xaxis.labelpad = 14
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    times.set_title(f"Sample {example.sample}, which deviates most", loc="left")
    return figure


def _traces(example: Example) -> "Figure":
    figure, axes = new_figure(3.4)
    for column, neuron in enumerate(example.trace_neurons):
        times = example.trace_times[:, column]
        before = times <= example.deployed[neuron] + 1e-9
        (line,) = axes.plot(
            times[before], example.potentials[before, column], label=f"neuron {neuron}"
        )
        axes.plot(example.analytic[neuron], 1, "o", color=line.get_color(), markerfacecolor="none")
    axes.axhline(1, color=GREY, linewidth=0.8, linestyle="--")
    axes.set(xlabel="Time since the first input (windows)", ylabel="Potential / threshold")
    axes.set(xlim=(0, None), ylim=(-0.03, 1.25))
    axes.set_title(
        f"Sample {example.sample}: output neurons; circles mark analytic spikes", loc="left"
    )
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _distribution(histogram: Histogram) -> "Figure":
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
    axes.set_title(f"All samples{exact}", loc="left")
    return figure


def _comparison(comparison: Comparison) -> "Figure":
    rows = comparison.rows
    figure, (quality, deviation, energy) = new_figure(1.5 + 0.32 * len(rows), 3, sharey=True)
    quality.set_yticks(range(len(rows)), [row.profile[:40] for row in rows], parse_math=False)
    quality.set_ylim(len(rows) - 0.5, -0.5)
    for place, row in enumerate(rows):
        _comparison_row(place, row, quality, deviation, energy)
    quality.set(xlabel="Agreement (%)" if comparison.task == "classify" else "RMS output error")
    deviation.set(xlabel="RMS deviation (windows)")
    energy.set(xlabel="Energy a sample (J)\n▷ is only a lower bound")
    for axes in (deviation, energy):
        axes.set(xscale="log" if axes.lines else "linear")
    for axes in (quality, deviation, energy):
        axes.grid(axis="y", color="#e4e4e4")
        axes.margins(x=0.1)
    return figure


def _comparison_row(place: int, row: Row, quality: Any, deviation: Any, energy: Any) -> None:
    def remark(axes: Any, text: str) -> None:
        axes.text(0.04, place, text, transform=axes.get_yaxis_transform(), va="center", color=GREY)

    if (report := row.report) is None:
        remark(quality, "does not fit")
        return
    scale, chips = (1 if report.agreement is None else 100), report.chips
    mean = report.output_error.rms if report.agreement is None else report.agreement
    quality.plot(scale * (mean or 0), place, "o", color=BLUE)
    if spread := chips and (chips.agreement or chips.output_error_rms):
        quality.plot([scale * spread.min, scale * spread.max], [place, place], color=BLUE)
    if (report.deviation.rms or 0) > 1e-12:
        deviation.plot(report.deviation.rms, place, "o", color=BLUE)
    else:
        remark(deviation, "below 1e-12")
    if report.energy.joules:
        energy.plot(report.energy.joules, place, "o", color=ORANGE)
    elif report.energy.lower_bound_joules:
        energy.plot(
            report.energy.lower_bound_joules, place, ">", color=GREY, markerfacecolor="none"
        )
    else:
        remark(energy, "unknown")
