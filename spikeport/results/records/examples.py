"""The arrays that the figures draw. They stay out of the JSON."""

from dataclasses import dataclass

from snn_base.values import Floats, Ints


@dataclass(frozen=True, eq=False)
class Example:
    """One sample's spikes and potentials, in windows, for the figures."""

    sample: int
    chip: int
    first_neuron: int  # the number of the first spiking neuron, from which the arrays count
    analytic: Floats
    deployed: Floats
    outputs: Ints
    bounds: tuple[Floats, Floats] | None  # of the output neurons
    level_ends: tuple[int, ...]
    trace_neurons: Ints
    trace_times: Floats  # [time, traced neuron]
    potentials: Floats


@dataclass(frozen=True, eq=False)
class TrainsExample:
    """One sample's spikes, as a row of steps and a row of neurons."""

    sample: int
    chip: int
    steps: int
    level_ends: tuple[int, ...]
    level_names: tuple[str | None, ...]
    analytic: Ints
    deployed: Ints
    whole: bool = True  # or the sample goes on after these steps


@dataclass(frozen=True, eq=False)
class Signals:
    """A stretch of one sample's [step, output] values, around the largest output error."""

    error: float
    sample: int
    chip: int
    first_step: int
    outputs: Ints  # the numbers of those that are shown
    analytic: Floats
    deployed: Floats
    targets: Floats | None


@dataclass(frozen=True, eq=False)
class Histogram:
    """Output spikes by the size of their deviation, in windows."""

    edges: Floats
    early: Ints
    late: Ints
    exact: int
