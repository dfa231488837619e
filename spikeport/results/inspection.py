"""What `inspect` returns, the papers' bounds among it."""

import textwrap
from typing import Any, Literal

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
    """A bound has a value, and a status that says what the value is worth."""

    source: str
    """The theorem that gives it."""
    meaning: str
    """What it bounds."""
    value: float | None
    """Its value. Where the bound does not apply, this is only what its formula gives."""
    status: Status | None
    """What it is worth. Some bounds need `--samples` to say so."""


class Bounds(Record):
    """Each bound comes with what it is worth for this network."""

    least_weight: float
    """The least weight, the paper's b."""
    largest_parameter: float
    """The largest size of a parameter, the paper's B."""
    parameters: int
    """The number of parameters."""
    samples: int | None
    """The size of the training set, as it was given."""
    delta: float
    """The chance with which a statement about samples may fail."""
    input_lipschitz: Bound
    """How far the outputs can move per unit of input."""
    spike_lipschitz: Bound
    """How far the spikes can move per unit of a weight or a delay."""
    parameter_lipschitz: Bound
    """How far the outputs can move per unit of a parameter."""
    log_covering_number: Bound
    """The logarithm of the covering number of such networks."""
    generalisation_gap: Bound
    """How far the risk can lie from that on the training set."""
    samples_needed: Bound
    """The training samples that guarantee the gap that is aimed at."""
    excess_risk: Bound
    """The risk beyond four times the least possible."""
    rate_sobolev: Bound
    """The rate at which the risk falls with the samples, for a target with two derivatives."""
    rate_barron: Bound
    """The same for a target of the Barron class."""
    vc_piecewise_linear: Bound
    """The VC dimension of ReLU gates on the same graph."""
    vc_threshold: Bound
    """The VC dimension of threshold gates on the same graph."""
    notes: tuple[str, ...]
    """What the bounds assume, in words."""

    @property
    def each(self) -> list[Bound]:
        return [value for _, value in self if isinstance(value, Bound)]

    def __str__(self) -> str:
        rows = [[b.meaning, b.source, number(b.value), b.status or "–"] for b in self.each]
        notes = textwrap.fill(" ".join(self.notes), WIDTH)
        return f"{grid([['Bound', 'Source', 'Value', 'Status'], *rows])}\n{notes}"


class LevelSummary(Record):
    level: int
    """The number of the level; the inputs are level 0."""
    name: str | None
    """The name of your own layer."""
    neurons: int
    """The number of neurons."""
    synapses: int
    """The number of synapses into them."""
    fan_in: int
    """The most synapses into one neuron."""
    weights: tuple[float, float]
    """The least and the largest weight."""
    delays: tuple[float, float] | None
    """The least and the largest delay, if there are any."""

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
    """The name of the chip's profile."""
    window: float
    """The window, in model time."""
    timing: Timing
    """How long a sample takes, as far as that is known without a simulation."""
    mapping: MappingSummary
    """What the mapper did."""
    placement: Placement | None
    """How the neurons were spread over the cores."""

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
    """Whether it was trained to classify or to regress."""
    samples: int
    """The number of distinct samples that training saw."""
    columns: tuple[str, ...] | None
    """The names of the features."""
    target_columns: tuple[str, ...] | None
    """The names of the target columns."""
    class_names: tuple[str, ...] | None
    """The names of the classes."""
    validation_score: float | None
    """The accuracy on the validation samples or, in regression, the mean squared error."""
    settings: dict[str, Any] | None
    """The settings of the run, with their defaults filled in. Early files do not hold them."""

    def _lines(self) -> list[Line]:
        named = {"Columns": self.columns, "Targets": self.target_columns}
        facts = [("Trained", f"to {self.task}, with {self.samples:,} distinct samples")]
        if self.settings:
            given = (f"{key}={one}" for key, one in self.settings.items() if one is not None)
            facts.append(("Settings", " ".join(given)))
        return facts + [(title, listed(names)) for title, names in named.items() if names]


class Inspection(Printed, Record):
    """A model's shape and, for a deployment, how it was mapped."""

    features: int
    """The number of features in a sample."""
    inputs: int
    """The number of input neurons."""
    neurons: int
    """The number of other neurons."""
    output_neurons: int
    """How many of them the decoder reads."""
    outputs: int
    """The number of outputs."""
    synapses: int
    """The number of synapses."""
    size: int
    """The parameters that are not 0, with linear layers folded into one another."""
    parameters: int | None
    """The parameters of a ReLU network's layers as they were written."""
    depth: int
    """The length of the longest path."""
    clip: tuple[float, float] | None
    """The range to which the outputs are clipped."""
    head: tuple[str, ...]
    """What the host applies after the decoder, such as a softmax."""
    class_names: tuple[str, ...] | None
    """The names of the classes."""
    decision: Decision | None
    """How outputs become labels."""
    levels: tuple[LevelSummary, ...]
    """An entry for each level."""
    training: TrainingSummary | None
    """What a model from `train` remembers of its training."""
    deployment: DeploymentSummary | None
    """How a deployment was mapped."""
    bounds: Bounds | None
    """The papers' bounds, for an affine spiking network with positive weights."""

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
