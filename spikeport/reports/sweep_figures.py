"""The figures of a sweep: every measure against each axis, and quality against energy."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.results.sweep import (
    DEVIATION,
    ENERGY,
    QUALITIES,
    TRAINED,
    Cell,
    Measure,
    Pool,
    Sweep,
    flag_of,
    label,
    value_text,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRADEOFF = "sweep-tradeoff"
# Okabe and Ito's colours, and markers that keep the lines apart in grey print.
_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS, _DASHES = "os^DvPX<>", ("-", "--", ":", "-.")
_TITLES = {
    "tau_ratio": "Time constant τ (windows)",
    "steps": "Steps per window",
    "weight_bits": "Bits per weight",
    "cores": "Cores",
    "window": "Window (model time)",
    "profile": "Profile",
    "model": "Model",
}
_GRID = {"axis": "y", "color": "#e8e8e8", "linewidth": 0.6}
_PREFIXES = {-12: "p", -9: "n", -6: "µ", -3: "m", 0: ""}
_MOST_TICKS, _MOST_NAMED = 9, 36
_LEGEND_LETTERS, _TICK_LETTERS = 112, 72  # that fit across a figure


class _Series(NamedTuple):
    name: str
    pools: list[Pool]
    style: dict[str, Any]


def figure_name(axis: str) -> str:
    return "sweep-" + re.sub(r"[\W_]", "-", axis)


def sweep_figures(sweep: Sweep) -> "dict[str, Figure]":
    if not (measures := sweep.measures):
        return {}
    drawn = {figure_name(axis): _against(sweep, axis) for axis in sweep.axes}
    quality = next((one for one in measures if one in QUALITIES), None)
    if quality and ENERGY in measures:
        drawn[TRADEOFF] = _tradeoff(sweep, quality)
    note = "Simulated" + (", with the chip's estimated energy." if ENERGY in measures else ".")
    if any(pool.runs > 1 for pool in sweep.pools):
        note += " Bars: one standard deviation over seeds and chip instances."
    for figure in drawn.values():
        figure.supxlabel(note, x=0.99, ha="right", fontsize=8, color=GREY)
    return drawn


def _against(sweep: Sweep, axis: str) -> "Figure":
    measures, series = sweep.measures, _series(sweep, axis)
    columns = 2 if len(measures) == 4 else min(len(measures), 3)
    rows = math.ceil(len(measures) / columns)
    figure, grid = new_figure(0.3 + 2.6 * rows, columns, nrows=rows)
    panels = list(np.ravel(grid))
    for panel, measure, letter in zip(panels, measures, "abcdefg", strict=False):
        _panel(panel, sweep, axis, measure, series)
        panel.set_title(letter, loc="left", fontweight="bold")
    for spare in panels[len(measures) :]:
        spare.remove()
    figure.align_ylabels()
    _legend(figure, series)
    return figure


def _tradeoff(sweep: Sweep, quality: Measure) -> "Figure":
    axes = [one for one in sweep.axes if all(pool.knows(one) for pool in sweep.pools)]
    axis = next((one for one in axes if _numeric(_values(sweep, one))), axes[0])
    figure, (left, right) = new_figure(3.2, 2, sharey=True)
    _panel(left, sweep, axis, quality, series := _series(sweep, axis))
    (per_joule, title), scale = _unit(ENERGY, sweep.pools), _unit(quality, sweep.pools)[0]
    for one in series:
        x, across = per_joule * _spreads(one.pools, ENERGY)
        y, upright = scale * _spreads(one.pools, quality)
        style = one.style | ({} if _numeric(_values(sweep, axis)) else {"linestyle": "none"})
        right.errorbar(x, y, upright, across, **style)
    right.set_xlabel(title)
    right.grid(**_GRID)
    _scale(right, "x", per_joule * _spreads(sweep.pools, ENERGY)[0])
    _legend(figure, series)
    return figure


def _values(sweep: Sweep, axis: str) -> list[Any]:
    """Numbers in their order, after the default; anything else as it was given."""
    known = [pool for pool in sweep.pools if pool.knows(axis)]
    found: list[Any] = list(dict.fromkeys(pool.setting[axis] for pool in known))
    numbers = [value for value in found if value is not None]
    return ([None] if None in found else []) + (sorted(numbers) if _numeric(numbers) else numbers)


def _numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)


def _series(sweep: Sweep, axis: str) -> list[_Series]:
    """A line for each setting of the other axes that has a point to show."""
    others, order = [one for one in sweep.axes if one != axis], _values(sweep, axis)
    groups: dict[tuple[Cell, ...], list[Pool]] = {}
    for pool in filter(lambda pool: pool.runs and pool.knows(axis), sweep.pools):
        groups.setdefault(tuple(pool.setting[one] for one in others), []).append(pool)
    firsts = list(dict.fromkeys(key[:1] for key in groups))
    rests = list(dict.fromkeys(key[1:] for key in groups))
    found = []
    for place, (key, pools) in enumerate(groups.items()):
        few = len(groups) <= len(_COLOURS) and len(firsts) * len(rests) != len(groups)
        hue, dash = (place, 0) if few else (firsts.index(key[:1]), rests.index(key[1:]))
        style = {
            "color": _colour(hue, len(groups) if few else len(firsts)),
            "marker": _MARKERS[(hue + dash // len(_DASHES)) % len(_MARKERS)],
            "linestyle": _DASHES[dash % len(_DASHES)],
            "markerfacecolor": "white" if dash % 2 else None,
        } | {"markersize": 4.5, "linewidth": 1.3, "elinewidth": 0.9, "capsize": 2}
        pools.sort(key=lambda pool: order.index(pool.setting[axis]))
        found.append(_Series(label(dict(zip(others, key, strict=True))), pools, style))
    return found


def _colour(place: int, count: int) -> Any:
    from matplotlib import colormaps

    return _COLOURS[place] if count <= len(_COLOURS) else colormaps["viridis"](0.9 * place / count)


def _spreads(pools: Sequence[Pool], measure: Measure) -> Any:
    """[mean or standard deviation, pool], with NaN for what is unknown."""
    return np.array([pool.spread(measure.key) or (None, None) for pool in pools], float).T


def _unit(measure: Measure, pools: Sequence[Pool]) -> tuple[float, str]:
    """The factor by which the figures are shown, and the axis's title."""
    factor, unit = 100.0 if measure.unit == "%" else 1.0, measure.unit
    if measure is ENERGY:
        most = np.nanmax(_spreads(pools, measure)[0])
        power = max((power for power in _PREFIXES if 10.0**power <= most), default=-12)
        factor, unit = 10.0**-power, _PREFIXES[power] + unit
    return factor, measure.title + (f" ({unit})" if unit else "")


def _panel(panel: Any, sweep: Sweep, axis: str, measure: Measure, series: list[_Series]) -> None:
    values, (factor, title) = _values(sweep, axis), _unit(measure, sweep.pools)
    numeric = _numeric(values)
    for place, one in enumerate(series):
        x: Any = [pool.setting[axis] for pool in one.pools]
        style = one.style
        if not numeric:  # side by side, and with no line, since nothing lies between
            aside = (place - (len(series) - 1) / 2) * min(0.12, 0.6 / len(series))
            x, style = [values.index(v) + aside for v in x], style | {"linestyle": "none"}
        panel.errorbar(x, *factor * _spreads(one.pools, measure), **style)
    means = factor * _spreads(sweep.pools, measure)[0]
    if measure.unit != "%":
        _scale(panel, "y", means)
    elif panel.get_ylim()[1] > 100:
        panel.set_ylim(top=100 + 0.04 * (100 - panel.get_ylim()[0]))
    panel.set_ylabel(title)
    _mark_values(panel, axis, values)
    panel.grid(**_GRID)
    logarithmic = panel.get_xscale() == panel.get_yscale() == "log"
    if (axis, measure) == ("tau_ratio", DEVIATION) and logarithmic:
        _inverse_guide(panel, series)


def _scale(panel: Any, side: str, values: Any) -> None:
    from matplotlib.ticker import LogLocator

    ticks, known = getattr(panel, f"{side}axis"), values[np.isfinite(values)]
    if known.min() > 0 and (span := known.max() / known.min()) > 5:
        panel.set(**{f"{side}scale": "log"})
        if span < 100:
            ticks.set_major_locator(LogLocator(subs=(1, 2, 5)))
            ticks.set_major_formatter("{x:g}")
            ticks.set_minor_formatter("")
    elif known.min() >= 0 and known.max() > 0:  # from zero, so that a tiny change looks tiny
        getattr(panel, f"set_{side}lim")(0, max(1.1 * known.max(), ticks.get_view_interval()[1]))


def _mark_values(panel: Any, axis: str, values: list[Any]) -> None:
    trained = f"Trained with {flag_of(axis)}" if axis.startswith(TRAINED) else flag_of(axis)
    panel.set_xlabel(_TITLES.get(axis, trained))
    texts = [value_text(axis, value) for value in values]
    if not _numeric(values):
        slanted = {"rotation": 30, "ha": "right"} if _crowded(panel, texts) else {}
        panel.set_xticks(range(len(values)), texts, parse_math=False, **slanted)
        if slanted:  # the figure grows by what they take
            height_inches = 0.04 * max(map(len, texts)) / panel.get_gridspec().ncols
            panel.figure.set_figheight(panel.figure.get_figheight() + height_inches)
        panel.set_xlim(-0.5, len(values) - 0.5)
        return
    gaps = np.diff(values)
    if len(gaps) > 1 and values[0] > 0 and gaps[-1] >= 2 * gaps[0]:
        panel.set_xscale("log")
    panel.update_datalim([(value, 1) for value in values], updatey=False)  # alike in all panels
    panel.autoscale(axis="x")
    if len(values) <= _MOST_TICKS:
        texts = [f"{value:g}" for value in values]
        if _crowded(panel, texts):
            texts[1::2] = [""] * (len(texts) // 2)
        panel.set_xticks(values, texts)
        panel.set_xticks([], minor=True)


def _crowded(panel: Any, texts: list[str]) -> bool:
    return len(texts) * max(map(len, texts)) > _TICK_LETTERS / panel.get_gridspec().ncols


def _inverse_guide(panel: Any, series: list[_Series]) -> None:
    """The slope that theory gives for a leak, a little below all the lines."""
    pools = [pool for one in series for pool in one.pools]
    ratios = np.array([pool.setting["tau_ratio"] for pool in pools], float)
    x = np.array([ratios.min(), ratios.max()])
    y = 0.4 * np.nanmin(_spreads(pools, DEVIATION)[0] * ratios) / x
    panel.plot(x, y, color=GREY, linestyle=(0, (4, 3)), linewidth=0.9)
    middle = np.sqrt([x.prod(), y.prod()])
    panel.annotate("∝ 1/τ", middle, (-30, -12), textcoords="offset points", color=GREY)


def _legend(figure: "Figure", series: list[_Series]) -> None:
    from matplotlib.lines import Line2D

    if not 1 < len(series) <= _MOST_NAMED:
        return
    bars = ("elinewidth", "capsize")
    marks = [Line2D([], [], **{k: v for k, v in s.style.items() if k not in bars}) for s in series]
    columns = max(1, _LEGEND_LETTERS // (7 + max(len(one.name) for one in series)))
    names, rows = [one.name for one in series], math.ceil(len(series) / columns)
    columns = math.ceil(len(series) / rows)  # so that the rows are about equally long
    legend = figure.legend(marks, names, loc="outside upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.set_figheight(figure.get_figheight() + 0.22 * rows)
