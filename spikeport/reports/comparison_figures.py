"""The figures that set profiles side by side."""

from typing import TYPE_CHECKING, Any

import numpy as np

from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.results.comparison import Comparison, Row
from spikeport.results.records.answers import Spread
from spikeport.results.report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS = "osD^vP<Xph"


def overview(comparison: Comparison) -> "Figure":
    rows = comparison.rows
    figure, (quality, deviation, energy) = new_figure(1.8 + 0.32 * len(rows), 3, sharey=True)
    quality.set_yticks(range(len(rows)), [row.profile[:40] for row in rows], parse_math=False)
    quality.set_ylim(len(rows) - 0.5, -0.5)
    for place, row in enumerate(rows):
        _comparison_row(place, row, quality, deviation, energy)
    figure.suptitle(_origin(comparison), fontsize="medium")
    quality.set(xlabel="Agreement (%)" if comparison.task == "classify" else "RMS output error")
    deviation.set(xlabel="RMS deviation (windows)")
    energy.set(xlabel="Chip energy per sample (J)\n▷ is only a lower bound")
    for axes in (deviation, energy):
        if axes.lines:
            axes.set(xscale="log")
            _widen_to_decades(axes)
    for axes in (quality, deviation, energy):
        axes.grid(axis="y", color="#e4e4e4")
        axes.margins(x=0.1)
    return figure


def _widen_to_decades(axes: Any) -> None:
    """Within less than a decade, the minor ticks would get labels, which overlap."""
    low, high = np.log10(axes.get_xlim())
    axes.set_xlim(10 ** np.floor(low), 10 ** np.ceil(high))
    axes.tick_params(axis="x", which="minor", labelbottom=False)


def _origin(comparison: Comparison) -> str:
    text, count = "Simulated, with estimated energy", comparison.instances
    return f"{text}; lines span {count} chip instances" if count > 1 else text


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


def tradeoff(comparison: Comparison) -> "Figure":
    figure, axes = new_figure(3.8)
    reports = [row.report for row in comparison.rows if row.report]
    title = _quality(reports[0])[0] if reports else ""
    for index, report in enumerate(r for r in reports if r.energy.lower_bound_joules):
        known, marker = report.energy.system_joules is not None, _MARKERS[index % len(_MARKERS)]
        name = report.profile[:40].replace("$", r"\$").lstrip("_")
        name += "" if known else " (lower bound)"
        joules, (_, scale, mean, spread) = report.energy.system_lower_bound_joules, _quality(report)
        style = {"fillstyle": "full" if known else "none", "markersize": 8, "label": name}
        (point,) = axes.plot(joules, scale * (mean or 0), marker, **style)
        if spread:
            axes.vlines(joules, scale * spread.min, scale * spread.max, point.get_color())
    if baseline := comparison.baseline:
        score = baseline.mse if baseline.accuracy is None else 100 * baseline.accuracy
        axes.axvline(baseline.joules, color=GREY, linestyle="--", label="host alone")
        if score is not None:
            axes.plot([baseline.joules], [score], "k*")
    axes.set(xlabel=f"Energy of chip and host per sample (J), with {comparison.host}", ylabel=title)
    axes.set_title(_origin(comparison), loc="left")
    axes.xaxis.label.set_parse_math(False)
    axes.margins(0.1)
    if axes.lines:
        axes.set(xscale="log")
        figure.legend(loc="outside right center", frameon=False)
    return figure


def _quality(report: Report) -> tuple[str, int, float | None, Spread | None]:
    """Its title, the factor to that title's unit, its mean, and its spread over the instances."""
    chips = report.chips
    if report.accuracy.deployed is not None:
        return "Accuracy (%)", 100, report.accuracy.deployed, chips.accuracy if chips else None
    if report.agreement is not None:
        return "Agreement (%)", 100, report.agreement, chips.agreement if chips else None
    if report.mse.deployed is not None:
        return "Mean squared error", 1, report.mse.deployed, chips.mse if chips else None
    return "RMS output error", 1, report.output_error.rms, chips.output_error_rms if chips else None
