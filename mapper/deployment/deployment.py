"""A mapped network: the chip's program, the host's share, and where both came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hardware_profiles import Neuron, Profile
from mapper.deployment.coding import Analytic, Coding
from mapper.deployment.finetuned import Finetuned
from mapper.deployment.host import Host
from mapper.errors import MappingError
from mapper.options import Options
from simulator import Chip, Program
from snn_base.head import Head, Rule
from snn_base.projections import Projection, Sparse, level_slices
from snn_base.values import Floats, Ints, Value, frozen_floats, frozen_ints
from snn_models.model import Model
from snn_models.origin import Names, Task


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(Value):
    """Where a deployment came from. Validation needs it; engines never get it."""

    network: Model  # the user's own, unchanged
    options: Options
    calibration: str
    sample_hashes: Ints
    input_range: tuple[float, float]  # spike times count from their sample's first
    usual_input_range: tuple[float, float]  # the same, without the most extreme samples
    samples_outside: Ints  # the rows of the calibration data that the window was chosen without
    passes: tuple[str, ...]
    fit_samples: int | None = None
    weight_fit_samples: int | None = None
    warnings: tuple[str, ...] = ()  # warnings that every report on the deployment repeats
    task: Task | None = None  # if the user or the targets said which it is
    columns: Names | None = None  # the features' names in the calibration data
    feature_ranges: Floats | None = None  # [feature] its least, its largest, and its usual span
    # The model's accuracy or mean squared error on `scored_samples`. Mapping never uses it.
    score: float | None = field(default=None, compare=False)
    scored_samples: int = 0
    most_clipped: int = 0  # the most activations of one calibration sample that are clipped
    finetuning: tuple[Finetuned, ...] = ()  # each run of it, in order

    def __post_init__(self) -> None:
        if self.feature_ranges is not None:
            self._set(feature_ranges=frozen_floats(self.feature_ranges, "feature_ranges", 2))
            if self.feature_ranges.shape != (3, self.network.n_features):
                raise MappingError("The calibration's ranges do not describe the features.")
        if self.columns is not None:
            self._set(columns=tuple(map(str, self.columns)))
        if self.task not in (None, "classify", "regress"):
            raise MappingError(f"A deployment cannot {self.task}.")
        self._set(
            score=None if self.score is None else float(self.score),
            most_clipped=int(self.most_clipped),
        )
        self._set(scored_samples=int(self.scored_samples))
        for name in ("sample_hashes", "samples_outside"):
            self._set(**{name: frozen_ints(getattr(self, name), name)})


@dataclass(frozen=True, eq=False, repr=False)
class Deployment(Value):
    """A network as a chip and its host hold it. The host's coding follows the program's clock."""

    program: Program
    host: Host
    source: Source | None = None

    def __post_init__(self) -> None:
        program, coding = self.program, self.coding
        if coding.clock != program.clock:
            coding = replace(coding, clock=program.clock)
            self._set(host=replace(self.host, coding=coding))
        if (coding.n_inputs, len(coding.lags)) != (program.n_inputs, program.n_total):
            raise MappingError(f"The host's arrays do not describe {program.n_total} neurons.")
        coding.check(program)
        if np.isin(program.relays, coding.outputs).any():
            raise MappingError("Relays must not be outputs.")
        if network := self.source and self.source.network:
            ends = [(each.n_in, each.n_out) for each in (self.host.decoder, network.decoder)]
            on_chip = coding.levels_on_chip(len(network.levels))
            theirs = (network.n_features, sum(network.levels[level].size for level in on_chip))
            ours = (coding.n_features, len(program.model_neurons) - program.n_inputs)
            if (ours, ends[0], self.host.head.steps) != (theirs, ends[1], network.head.steps):
                raise MappingError("The deployment and its source network have different sizes.")

    def changed(self, **changes: Any) -> "Deployment":
        """A copy in which each value replaces that of the host, its coding or the program."""
        own, on_host, coded = (_taken(changes, part) for part in (self, self.host, self.coding))
        program, host = own.get("program", self.program), own.get("host", self.host)
        if changes:
            program = replace(program, **changes)
        if coded:
            on_host["coding"] = replace(host.coding, **coded, clock=program.clock)
        if on_host:
            host = replace(host, **on_host)
        return Deployment(program, host, own.get("source", self.source))

    def without_source(self) -> "Deployment":
        return replace(self, source=None)

    @property
    def known_source(self) -> Source:
        assert self.source is not None
        return self.source

    @property
    def columns(self) -> Names | None:
        """The features' names, from training or else from calibration."""
        training = self.source and self.source.network.training
        return (training and training.columns) or (self.source and self.source.columns) or None

    @property
    def task(self) -> Task | None:
        """What it was mapped for, or else trained for."""
        training = self.source and self.source.network.training
        return (self.source and self.source.task) or (training and training.task) or None

    @property
    def head(self) -> Head:
        """The host's steps after the decoder, and how their results become labels."""
        return self.source.network.head if self.source else self.host.head

    @property
    def n_outputs(self) -> int:
        return self.head.n_outputs(self.host.decoder.n_out)

    @property
    def rule(self) -> Rule:
        return self.head.rule(self.n_outputs)

    @property
    def profile(self) -> Profile:
        """The chip that it was mapped to."""
        return self.program.profile

    @property
    def coding(self) -> Coding:
        return self.host.coding

    @property
    def window(self) -> float:
        """The time that the chip allows for a sample's spikes, in the model's own time."""
        return self.coding.window

    @property
    def levels(self) -> tuple[Sparse, ...]:
        """The synapses into each level, as the chip holds them."""
        return self.program.levels

    @property
    def levels_on_chip(self) -> range:
        """Of the source network's."""
        return self.coding.levels_on_chip(len(self.known_source.network.levels))

    @property
    def thresholds(self) -> Floats:
        """Each neuron's threshold, in the chip's units."""
        return self.program.thresholds

    @property
    def cores(self) -> Ints:
        """The core of each neuron; −1 for input neurons, and on a profile without cores."""
        return self.program.cores

    @property
    def instance_seed(self) -> int | None:
        """Of the simulated chip instance that it was fine-tuned for."""
        runs = [run for run in self.source.finetuning if run.kept_update] if self.source else []
        return runs[-1].instance_seed if runs else None

    def instance(self, seed: int, index: int = 0) -> Chip:
        """If it was fine-tuned for one instance, that is the first, whatever the `seed`."""
        return Chip(seed if self.instance_seed is None else self.instance_seed, index)

    def encode(self, rows: Any) -> tuple[Floats, Any]:
        """Each sample's earliest input time, and its input spikes in chip time."""
        return self.coding.encode(rows)

    def suited_to(self, rows: Any) -> "Deployment":
        """Itself, unless its run must be as long as these samples."""
        return self.changed(**changes) if (changes := self.coding.changes_for(rows)) else self

    def analytic(self, rows: Any) -> Analytic:
        """What the source network does, in the terms of the coding."""
        return self.coding.analytic(self.known_source.network, rows)

    def __repr__(self) -> str:
        neurons = self.program.n_total - self.program.n_inputs
        return f"Deployment({self.profile.name!r}, {neurons} neurons, window {self.window:.4g})"


def _taken(changes: dict[str, Any], part: Any) -> dict[str, Any]:
    return {f.name: changes.pop(f.name) for f in fields(part) if f.name in changes}


def uses_readouts(
    neuron: Neuron, n_inputs: int, levels: Sequence[Projection], outputs: Ints
) -> bool:
    """Whether the last level can be the chip's own output neurons, which no input reaches."""
    if not neuron.has_readouts or len(levels) < 2:
        return False
    last = level_slices(n_inputs, levels)[-1]
    apart = all(part.sources.min() >= n_inputs for level in levels[1:] for part in level.parts)
    return apart and np.array_equal(np.sort(outputs), np.arange(last.start, last.stop))
