"""What `inspect` returns, the papers' bounds among it."""

import textwrap
from typing import Literal

from snn_models.origin import Task
from spikeport.errors import listed
from spikeport.results.records.answers import Decision
from spikeport.results.records.base import Record
from spikeport.results.records.mapping import MappingSummary, Placement
from spikeport.results.records.timing import Timing
from spikeport.results.terminal import WIDTH, Printed, blocks, grid, lines, table
from spikeport.results.topics.answers import decided
from spikeport.results.topics.mapping import core_table, mapping_lines
from spikeport.results.wording import Line, counted, number

Status = Literal["holds", "vacuous", "does not apply", "up to a constant", "for comparison"]


class Bound(Record):
    """Where a bound does not apply, `value` is only what its formula gives."""

    source: str
    meaning: str
    value: float | None
    status: Status | None  # `None` without the number of samples


class Bounds(Record):
    least_weight: float
    largest_parameter: float
    parameters: int
    samples: int | None
    delta: float
    input_lipschitz: Bound
    spike_lipschitz: Bound
    parameter_lipschitz: Bound
    log_covering_number: Bound
    generalisation_gap: Bound
    samples_needed: Bound
    excess_risk: Bound
    rate_sobolev: Bound
    rate_barron: Bound
    vc_piecewise_linear: Bound
    vc_threshold: Bound
    notes: tuple[str, ...]

    @property
    def each(self) -> list[Bound]:
        return [value for _, value in self if isinstance(value, Bound)]

    def __str__(self) -> str:
        rows = [[b.meaning, b.source, number(b.value), b.status or "–"] for b in self.each]
        notes = textwrap.fill(" ".join(self.notes), WIDTH)
        return f"{grid([['Bound', 'Source', 'Value', 'Status'], *rows])}\n{notes}"


class LevelSummary(Record):
    level: int
    name: str | None
    neurons: int
    synapses: int
    fan_in: int
    weights: tuple[float, float]
    delays: tuple[float, float] | None

    def _cells(self) -> list[str]:
        counts = map(number, (self.neurons, self.synapses, self.fan_in))
        return [
            f"{self.level}: {self.name[-32:]}" if self.name else str(self.level),
            *counts,
            _span(self.weights),
            _span(self.delays),
        ]


class DeploymentSummary(Printed, Record):
    profile: str
    window: float
    timing: Timing
    mapping: MappingSummary
    placement: Placement | None

    @property
    def verdict(self) -> str:
        fits = f"The network fits {self.profile}"
        if found := self.placement:
            fits += f", on {counted(found.cores, 'core')} of {counted(found.chips, 'chip')}"
        return f"{fits}. Run validate to see what it loses there."

    def text(self, verbose: bool = False) -> str:
        facts = [("Profile", self.profile), ("Window", f"{self.window:.4g} in model time")]
        facts += mapping_lines(self.mapping, self.timing, self.placement)
        shown = lines(line for line in facts if verbose or line[0] != "Mapping")
        cores = table(core_table(self.placement)) if verbose and self.placement else ""
        return blocks(shown, cores)


class TrainingSummary(Record):
    task: Task
    samples: int
    columns: tuple[str, ...] | None
    target_columns: tuple[str, ...] | None
    class_names: tuple[str, ...] | None
    validation_score: float | None

    def _lines(self) -> list[Line]:
        named = {"Columns": self.columns, "Targets": self.target_columns}
        facts = [("Trained", f"to {self.task}, with {self.samples:,} distinct samples")]
        return facts + [(title, listed(names)) for title, names in named.items() if names]


class Inspection(Printed, Record):
    """A model's shape and, for a deployment, how it was mapped."""

    features: int
    inputs: int
    neurons: int
    output_neurons: int
    outputs: int
    synapses: int
    size: int  # the parameters that are not 0, with linear layers folded into one another
    parameters: int | None  # of a ReLU network's layers as they were written, if known
    depth: int
    clip: tuple[float, float] | None
    head: tuple[str, ...]  # what the host applies after the decoder
    class_names: tuple[str, ...] | None
    decision: Decision | None
    levels: tuple[LevelSummary, ...]
    training: TrainingSummary | None
    deployment: DeploymentSummary | None
    bounds: Bounds | None

    def text(self, verbose: bool = False) -> str:
        titles = ["Level", "Neurons", "Synapses", "Fan-in", "Weights", "Delays"]
        parts = [lines(self._lines(verbose))]
        parts += [grid([titles, *(level._cells() for level in self.levels)])] if verbose else []
        if deployment := self.deployment:
            parts = [deployment.verdict, *parts, deployment.text(verbose)]
        if self.bounds and (verbose or self.bounds.samples):
            parts.append(str(self.bounds))
        return blocks(*parts)

    def _lines(self, verbose: bool) -> list[Line]:
        shape = (
            f"{self.features} features → {self.inputs} input neurons → {self.neurons} spiking "
            f"neurons ({self.output_neurons} read out) → {self.outputs} outputs"
        )
        size = f"{self.size:,} parameters"
        facts = [("Network", shape)]
        if self.parameters is not None:
            facts.append(("Parameters", f"{self.parameters:,} in the layers as you wrote them"))
        if any(level.name for level in self.levels):  # a ReLU network
            size = f"{self.size:,} non-zero weights and biases once linear layers are folded"
        facts.append(("Size", f"{size}, depth {self.depth}"))
        facts += [("Clipped to", _span(self.clip))] if self.clip else []
        head = ", then ".join(self.head).replace("identity", "rescaling")
        facts += [("Head", f"{head}, on the host")] if head else []
        facts += [("Labels", decided(self.decision))] if self.decision else []
        facts += self.training._lines() if self.training and verbose else []
        facts += [("Classes", listed(self.class_names))] if self.class_names else []
        return facts


def _span(ends: tuple[float, float] | None) -> str:
    return "none" if ends is None else f"{ends[0]:.3g} to {ends[1]:.3g}"
