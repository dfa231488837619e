"""The points of a sweep, and what they give when seeds and chip instances are pooled."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePath
from statistics import fmean, stdev
from typing import Any, NamedTuple

from pydantic import Field

from spikeport.results.records.base import Record
from spikeport.results.tables import Column, Table
from spikeport.results.terminal import Printed, blocks, lines, paragraph, table
from spikeport.results.wording import UNKNOWN, Line, counted, in_joules, number, percent

Cell = bool | int | float | str | None
TRAINED = "train."  # before the name of a setting of `train`


class Measure(NamedTuple):
    key: str  # in the report
    title: str
    unit: str
    show: Callable[[float], str]


ENERGY = Measure("energy.joules", "Energy per sample", "J", in_joules)
DEVIATION = Measure("deviation.rms", "RMS deviation", "windows", number)
SPIKES = Measure("counts.spikes", "Spikes per sample", "", number)
SPEED = Measure("timing.samples_per_second", "Samples/s", "", number)
AGREEMENT = Measure("agreement", "Agreement", "%", percent)
# A point is judged by the first of these that its task and its targets allow.
QUALITIES = (
    Measure("accuracy.deployed", "Accuracy", "%", percent),
    Measure("mse.deployed", "Mean squared error", "", number),
    AGREEMENT,
    Measure("output_error.rms", "RMS output error", "", number),
)
MEASURES = (DEVIATION, *QUALITIES, SPIKES, ENERGY)


class Scores(Record):
    """What running one point gave."""

    reason: str | None = None
    """Why the network does not fit at this point."""
    figures: dict[str, Cell] = Field(default={})
    """The single values of its report, under keys such as `deviation.rms`."""
    instances: dict[str, tuple[float, ...]] = Field(default={})
    """Some of those figures for each chip instance, where instances differ."""
    warnings: tuple[str, ...] = ()
    """Every reason to doubt the figures."""

    def runs(self, key: str) -> tuple[float, ...]:
        value: Any = self.figures.get(key)
        return self.instances.get(key, () if value is None else (value,))


class Point(Scores):
    model: str
    """The name of the model."""
    setting: dict[str, Cell]
    """The values of the varied keys, and the settings in which the models' training differs."""
    pooled: bool
    """Whether the model's record of training lets it be pooled with those of other seeds."""

    def __getitem__(self, key: str) -> Any:
        """A cell of `sweep.csv`."""
        return self.cells[key]

    @property
    def cells(self) -> dict[str, Cell]:
        own = {"model": self.model, **self.setting, "fits": not self.reason, "reason": self.reason}
        return own | dict.fromkeys(one.key for one in MEASURES) | self.figures | own

    def on(self, axis: str) -> Cell:
        return self.setting[axis] if axis != "model" else None if self.pooled else self.model


class Pool(NamedTuple):
    """The points that differ only in their seeds."""

    setting: dict[str, Cell]
    points: list[Point]

    def spread(self, key: str) -> tuple[float, float | None] | None:
        """The mean and the standard deviation, over every seed on every chip instance."""
        if not (runs := [run for point in self.points for run in point.runs(key)]):
            return None
        return fmean(runs), stdev(runs) if len(runs) > 1 else None

    @property
    def runs(self) -> int:
        return sum(len(point.runs(SPIKES.key)) for point in self.points)

    def knows(self, axis: str) -> bool:
        """A model without a record was not trained without some flag; we just do not know."""
        return not axis.startswith(TRAINED) or self.points[0].setting[TRAINED + "seed"] is not None

    def text_on(self, axis: str) -> str:
        return value_text(axis, self.setting[axis]) if self.knows(axis) else UNKNOWN

    def shown(self, measure: Measure) -> str:
        if (found := self.spread(measure.key)) is None:
            return UNKNOWN
        return " ± ".join(measure.show(one) for one in found if one is not None)


class Sweep(Printed, Record):
    axes: tuple[str, ...]
    """What differs between the points, apart from seeds."""
    rows: tuple[Point, ...]
    """An entry for each model at each point."""
    resumed: int = 0
    """The number of points that an earlier run had finished."""

    @cached_property
    def pools(self) -> list[Pool]:
        found: dict[tuple[Cell, ...], Pool] = {}
        short = {axis: _shortened({point.on(axis) for point in self.rows}) for axis in self.axes}
        for point in self.rows:
            setting = {axis: short[axis].get(point.on(axis), point.on(axis)) for axis in self.axes}
            found.setdefault(tuple(setting.values()), Pool(setting, [])).points.append(point)
        return list(found.values())

    @property
    def measures(self) -> list[Measure]:
        """Those that some point has."""
        scored = [point for point in self.rows if not point.reason]
        used = {next((one for one in QUALITIES if point.runs(one.key)), None) for point in scored}
        return [
            one
            for one in MEASURES
            if one in used or (one not in QUALITIES and any(p.runs(one.key) for p in scored))
        ]

    @property
    def verdict(self) -> str:
        unfit, models = sum(bool(p.reason) for p in self.rows), len({p.model for p in self.rows})
        text = f"The sweep has {counted(len(self.rows), 'point')} for {counted(models, 'model')}"
        text += f", of which {unfit} did not fit." if unfit else "."
        return text + (f" An earlier run had finished {self.resumed}." if self.resumed else "")

    @property
    def warnings(self) -> list[str]:
        return [f"{where}: {text}" for where, text in self._gathered(lambda p: p.warnings)]

    @property
    def reasons(self) -> list[Line]:
        found = self._gathered(lambda point: [point.reason] if point.reason else [])
        return [("Does not fit", f"{where}: {text}") for where, text in found]

    def _gathered(self, texts_of: Callable[[Point], Sequence[str]]) -> Iterator[Line]:
        """Texts that differ only in their numbers once, with what their points have in common."""
        alike: dict[str, list[tuple[str, Point]]] = {}
        for point in self.rows:
            for text in texts_of(point):
                alike.setdefault(re.sub(r"\d[\d.,]*", "", text), []).append((text, point))
        for found in alike.values():
            texts, points = zip(*found, strict=True)
            shared = {a: points[0].on(a) for a in self.axes if len({p.on(a) for p in points}) == 1}
            where = f" ({label(shared)})" if any(v is not None for v in shared.values()) else ""
            example = ", such as the first" if len(set(texts)) > 1 else ""
            yield counted(len(points), "point") + where + example, texts[0]

    def text(self, verbose: bool = False) -> str:
        return blocks(paragraph(self.verdict), table(pooled_table(self)), lines(self.reasons))


def _shortened(values: set[Cell]) -> dict[Cell, str]:
    """Files by the least that tells them apart, since a whole path would not fit a figure."""
    paths = {one: PurePath(one) for one in values if isinstance(one, str)}
    ways: tuple[Callable[[PurePath], str], ...] = (
        lambda path: path.stem if path.suffix[1:].isalpha() else path.name,
        lambda path: path.name,
        lambda path: str(PurePath(*path.parts[-2:])),
    )
    for way in ways:
        if len(set(map(way, paths.values()))) == len(paths):
            return {one: way(path) for one, path in paths.items()}
    return {}


def flag_of(axis: str) -> str:
    return "--" + axis.removeprefix(TRAINED).replace("_", "-")


def value_text(axis: str, value: Cell) -> str:
    if value is None:
        return "none" if axis.startswith(TRAINED) else "others" if axis == "model" else "default"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def label(setting: Mapping[str, Cell]) -> str:
    """Some values of the axes, in the words of the command line."""
    words: list[str] = []
    given: list[str] = []
    absent: list[str] = []
    for axis, value in setting.items():
        flag, text = flag_of(axis), value_text(axis, value)
        if axis in ("model", "profile"):
            words += [] if value is None else [text]
        elif axis.startswith(TRAINED):
            (absent if value is None else given).append(f"{flag} {text}".removesuffix(" none"))
        else:
            usual = {"yes": flag, "no": f"without {flag}", "default": f"default {flag}"}
            words.append(usual.get(text, f"{flag} {text}"))
    if given or (absent and setting.get("model") is None):
        words.append(f"trained with {' '.join(given)}" if given else f"trained without {absent[0]}")
    return ", ".join(words) or "other models"


def pooled_table(sweep: Sweep) -> Table:
    columns = [Column(axis, axis, str) for axis in (*sweep.axes, "Runs")]
    labelled = [AGREEMENT] if any(point.runs(AGREEMENT.key) for point in sweep.rows) else []
    measures = [one for one in MEASURES if one in (*sweep.measures, *labelled)]
    # These two are varied for the sake of speed.
    if {"cores", "stream"} & {*sweep.axes} and any(point.runs(SPEED.key) for point in sweep.rows):
        measures.append(SPEED)
    for one in measures:
        columns.append(Column(one.key, one.title.removesuffix(" per sample"), str))
    rows = [
        [*map(pool.text_on, sweep.axes), pool.runs, *map(pool.shown, measures)]
        for pool in sweep.pools
    ]
    note = "Deviation is in windows. Spikes and energy are per sample, and the chip's alone."
    if any(pool.runs > 1 for pool in sweep.pools):
        note += " A run is one seed on one chip instance; ± is the runs' standard deviation."
    return Table("sweep", "Simulated: means over the runs", columns, rows, note)


def sweep_csv(sweep: Sweep) -> str:
    rows = [point.cells for point in sweep.rows]
    keys = dict.fromkeys(key for row in rows for key in row)
    # A part that one point's report lacks has its columns from the others.
    parts = {key[:at] for key in keys for at, letter in enumerate(key) if letter == "."}
    columns = [Column(key, key) for key in keys if key not in parts]
    cells = [[row.get(column.key) for column in columns] for row in rows]
    return Table("sweep", "", columns, cells).to_csv()
