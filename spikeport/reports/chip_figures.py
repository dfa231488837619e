"""The chip: how full and how busy each core is, and the time of each step."""

import math
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from snn_base.values import Floats
from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure
from spikeport.results.records.mapping import Placement
from spikeport.results.records.timing import StepLoad, Timing
from spikeport.results.wording import counted, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLOURS = (BLUE, ORANGE, "#009e73", "#e69f00", "#cc79a7", "#56b4e9", "#f0e442", "#000000")
_IN_USE, _IDLE = "#d0d0d0", "#f3f3f3"
_SIDE, _TILE_GAP, _CHIP_GAP = 0.88, 0.25, 1.2  # in distances between neighbouring cores
_WIDTH_INCHES, _MESH_INCHES, _TITLE_INCHES, _LEGEND_ROW_INCHES = 8, 4.9, 0.4, 0.22
_LEFT = 0.015  # of the width


def chip_figures(placement: Placement | None, timing: Timing) -> "dict[str, Figure]":
    drawn = {"cores": fullest_limits(placement)} if placement else {}
    if placement and timing.load:
        drawn["load"] = _core_loads(placement, timing.load)
    if timing.load and timing.load.first_sample_seconds:
        drawn["steps"] = _step_times(timing, timing.load)
    return drawn


def fullest_limits(placement: Placement) -> "Figure":
    """Each core is filled to the share that it uses of its fullest limit, in that one's colour."""
    limits = placement.limits
    used = np.array([[core[key] for key in limits] for core in placement.use])
    shares = used / np.array(list(limits.values()))
    fullest = shares * (shares.argmax(axis=1)[:, None] == np.arange(len(limits)))
    labels = [
        f"{key.replace('_', ' ')}: {most:,} of {limit:,}"
        for (key, limit), most in zip(limits.items(), used.max(axis=0), strict=True)
    ]
    title = f"The fullest limit of each core, on {counted(placement.cores, 'core')}"
    title += f" of {counted(placement.chips, 'chip')}"
    title += "" if placement.mesh_height or placement.cores == 1 else ", drawn in order"
    fills = dict(zip(labels, fullest.T, strict=True))
    return _mesh(placement, fills, title, "The most on any core")


def _core_loads(placement: Placement, load: StepLoad) -> "Figure":
    """Each core is filled by its work in a mean step, and the one with the most is full."""
    work = np.array([(c.update_seconds, c.synapse_seconds, c.message_seconds) for c in load.cores])
    busiest = int(work.sum(axis=1).argmax())
    most_s, names = work[busiest].sum(), ("neuron updates", "synaptic events", "messages")
    labels = [f"{name}: {quantity(s, 's')}" for name, s in zip(names, work[busiest], strict=True)]
    fills = dict(zip(labels, work.T / (most_s or 1), strict=True))
    title = f"Each core's work in a mean step, simulated; a full square is {quantity(most_s, 's')}"
    return _mesh(placement, fills, title, f"Core {busiest:,}, which has the most")


def _step_times(timing: Timing, load: StepLoad) -> "Figure":
    micros, barrier = 1e6 * np.array(load.first_sample_seconds), 1e6 * load.barrier_seconds
    figure, axes = new_figure(2.6, layout="none")
    axes.set_position((0.085, 0.18, 0.68, 0.67))
    edges, top = np.arange(len(micros) + 1), np.append(micros, micros[-1])
    mean = 1e6 * (timing.step_seconds or 0)
    style = {"step": "post", "linewidth": 0}
    axes.fill_between(edges, barrier, top, color=BLUE, label="busiest core", **style)
    axes.fill_between(edges[[0, -1]], 0, barrier, color=GREY, label="barrier", **style)
    axes.axhline(mean, color=ORANGE, linestyle="--", linewidth=1, label="mean of all samples")
    axes.set(xlabel="Step", ylabel="Time of the step (µs)", xlim=(0, len(micros)))
    axes.set(ylim=(0, 1.05 * max(micros.max(), mean)))
    axes.xaxis.get_major_locator().set_params(integer=True)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    shown = "one period of the stream" if timing.streamed else "the first sample"
    figure.text(_LEFT, 0.9, f"The time of each step through {shown}, simulated", size="large")
    return figure


def core_corners(placement: Placement) -> Floats:
    """[core, (x, y)] of all cores of the chips in use, with gaps between tiles and chips.

    Tiles lie where the count of hops has them. All else is in reading order, with y downwards.
    """
    per_chip, per_tile = placement.cores_per_chip, placement.cores_per_tile
    tiles = math.ceil(per_chip / per_tile)
    if placement.mesh_height:
        places = np.column_stack(np.divmod(np.arange(tiles), placement.mesh_height))
    else:
        places = _rows(tiles, 2)
    chip = _repeated(_rows(per_tile, 1), places, _TILE_GAP * (per_tile > 1))[:per_chip]
    width, height = chip.max(axis=0) + 1
    return _repeated(chip, _rows(placement.chips, 1.2 * height / width), _CHIP_GAP)


def _rows(count: int, aspect: float) -> Floats:
    """The places of a grid that has about `aspect` columns for each of its rows."""
    rows = max(int(math.sqrt(count / aspect)), 1)
    return np.column_stack(np.divmod(np.arange(count), math.ceil(count / rows))[::-1]).astype(float)


def _repeated(block: Floats, places: Floats, gap: float) -> Floats:
    return (places[:, None] * (block.max(axis=0) + 1 + gap) + block).reshape(-1, 2)


def _mesh(placement: Placement, fills: Mapping[str, Floats], title: str, key: str) -> "Figure":
    """A square for each core, with its `fills` stacked from the bottom as shares of its height."""
    corners, cores = core_corners(placement), placement.cores
    width, height = corners.max(axis=0) + _SIDE
    scale = min(_MESH_INCHES / max(width, height), 0.4 if len(corners) > 1 else 1)  # inches a core
    inches = _TITLE_INCHES + max(scale * height + 0.1, _LEGEND_ROW_INCHES * (len(fills) + 3))
    figure, axes = new_figure(inches, layout="none")  # a layout would draw everything twice
    top = 1 - _TITLE_INCHES / inches
    shown = (scale * width / _WIDTH_INCHES, scale * height / inches)
    axes.set_position((_LEFT, top - shown[1], *shown))
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    in_use, floor = _boxes(axes, corners[:cores], 0, 1, _IN_USE, "core in use"), np.zeros(cores)
    handles = []
    for (label, fill), colour in zip(fills.items(), cycle(_COLOURS)):
        handles.append(_boxes(axes, corners[:cores], floor, floor + fill, colour, label))
        floor = floor + fill
    handles.append(in_use)
    if cores < len(corners):
        handles.append(_boxes(axes, corners[cores:], 0, 1, _IDLE, "idle core"))
    figure.text(_LEFT, top + 0.12 / inches, title, size="large")
    beside = (_LEFT + shown[0] + 0.01, top)
    style: Any = {"frameon": False, "alignment": "left", "borderaxespad": 0, "handlelength": 1}
    figure.legend(
        handles=handles, title=key, fontsize=9, loc="upper left", bbox_to_anchor=beside, **style
    )
    return figure


def _boxes(axes: Any, corners: Floats, low: Any, high: Any, colour: str, label: str) -> Any:
    """A band of each core's square. They are all one path, since thousands of artists are slow."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    left, bottom = corners[:, 0], corners[:, 1] + _SIDE
    right, below, above = left + _SIDE, bottom - _SIDE * low, bottom - _SIDE * high
    boxes = np.array([[left, below], [right, below], [right, above], [left, above]])
    path = Path.make_compound_path_from_polys(boxes.transpose(2, 0, 1)[above < below])
    return axes.add_artist(PathPatch(path, facecolor=colour, linewidth=0, label=label))
