"""All that a chip holds, in its own units."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hardware_profiles import Neuron, Profile, neuron_of
from hardware_profiles.accepting import unaccepted
from hardware_profiles.schema import MAX_STEPS, Stepped
from simulator.populations import NUMBERS, TERMS, Population, Settings
from snn_base.projections import Projection, Sparse, check_fed, fan_out, latest_source, level_slices
from snn_base.values import Floats, Ints, Mask, Value, frozen_floats, frozen_ints

PER_LEVEL = ("stream_starts", "reset_offsets")
_OUT_OF_REACH = 2.0**60
_LONGEST_RUN = 100_000_000  # steps, of all samples together where state carries over


class SimulationError(ValueError):
    """A simulation cannot be run as asked."""


class Clock(NamedTuple):
    """In *chip time*: seconds on a continuous chip and steps on a clocked one."""

    window: float
    tick: float | None  # the grid on which the host sends and reads spikes
    latency: float
    input_interval: float = 0.0  # the least time between two of the host's spikes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Program(Value):
    """Weights are volts per second, or register values.

    Arrays with an entry per neuron are numbered level by level, the input neurons first.
    """

    profile: Profile
    n_inputs: int
    projections: tuple[Projection, ...]  # the synapses into each spiking level, from any level
    steps: int  # per window; a continuous chip uses them only in clocked simulators
    latency: float  # from a sample's start to its answer, in chip time
    weight_units: Floats  # per level: every weight is a multiple of it, unless it is 0
    thresholds: Floats
    inhibition: Floats  # the size of the self-synapse that stops a second spike, or 0
    relays: Ints  # the neurons that only delay a spike
    cores: Ints  # −1 for input neurons, and on a profile without cores
    uses_readouts: bool  # whether the last level is the chip's own output neurons
    populations: tuple[Population, ...] = ()  # per level; without them, all is as in the profile
    # A streamed program is never cleared by the host. Sample k's input spikes are sent k periods
    # later than their own times, which for those that clear a level may be after the latency.
    stream_period: int | None = None  # in steps
    # Per level, in steps. A spike in the period that begins at `stream_starts` is sample 0's.
    stream_starts: tuple[int, ...] = ()
    reset_offsets: tuple[int, ...] = ()  # where in a period the state is zeroed, before its input

    def __post_init__(self) -> None:
        self._set(projections=tuple(projection.fastest for projection in self.projections))
        for name in ("relays", "cores"):
            self._set(**{name: frozen_ints(getattr(self, name), name)})
        for name in ("weight_units", "thresholds", "inhibition"):
            self._set(**{name: frozen_floats(getattr(self, name), name, 1)})
        self._set(populations=tuple(self.populations))
        if not self.projections or max(map(latest_source, self.projections)) >= self.n_total:
            raise SimulationError(
                f"A program needs a spiking level, and sources from 0 to {self.n_total - 1}."
            )
        self._check_neurons()
        self._check_values()
        self._check_stream()
        if self.profile.clockless:
            self._check_chain()
        elif self.populations or self.exact:
            self._check_populations()
        else:
            for projection in self.projections:
                check_fed(projection)

    def _check_chain(self) -> None:
        slices, chip = self.level_slices, self.profile.name
        if len(self.populations) != len(self.projections) or self.inhibition.any():
            raise SimulationError(f"On {chip}, each level has a population, and no self-synapse.")
        for k, (level, heard) in enumerate(zip(self.projections, slices, strict=False), start=1):
            self.populations[k - 1].check(self.neuron, level.size, k)
            delayed = any(getattr(part, "delays", None) is not None for part in level.parts)
            others = np.delete(level.fan_out(self.n_total), heard).any()
            floor = self.populations[k - 1].floor
            floors = floor is not None and np.ptp(floor)
            if delayed or others or floors or np.ptp(self.thresholds[slices[k]]):
                raise SimulationError(
                    f"On {chip}, level {k} must have one threshold and one floor, and hear only "
                    "the level before it, without delays."
                )

    def _check_populations(self) -> None:
        rule, levels = self.profile.stepped, len(self.projections)
        if rule is None or len(self.populations) != levels:
            raise SimulationError(
                f"Populations need a clocked profile, and one for each of the {levels} levels."
            )
        rule.check_populations(self.profile.name)
        for level, population in enumerate(self.populations):
            population.check(self.neuron, self.projections[level].size, level + 1)
        if self.float_bits:
            return
        found, widest = self.settings, max(rule.current.bits, rule.potential.bits)
        # The engines take the decays of `exp_series` at their full 32 bits.
        currents = [] if rule.exp_series else [found.current_decay, found.input_loss]
        for share in np.unique([found.potential_decay, *currents]):
            if share.as_integer_ratio()[0] >= 2 ** (52 - widest):
                raise SimulationError(
                    f"A decay of {share} has too many digits for {widest}-bit state; round it to "
                    f"{52 - widest} bits."
                )

    def _check_stream(self) -> None:
        levels, period = len(self.projections), self.stream_period
        self._set(**{name: tuple(map(int, getattr(self, name))) for name in PER_LEVEL})
        given = [values for name in PER_LEVEL if (values := getattr(self, name))]
        if period is None and not given:
            return
        rule = self.profile.stepped
        suits = rule and rule.reset == "zero" and not rule.signs_apart and self.single_spikes
        if not (suits and period and self.stream_starts):
            raise SimulationError(
                "A stream needs a clocked chip with one current and a reset to zero, neurons that "
                "fire once, a period, and the step at which each level starts."
            )
        self._set(stream_period=int(period))
        if period != self.stream_period or not 1 <= period <= _LONGEST_RUN:
            raise SimulationError(f"The period is {period}; it must be a whole number of steps.")
        if any(len(values) != levels or min(values) < 0 for values in given):
            raise SimulationError(
                f"A stream needs steps of at least 0 for each of {levels} levels."
            )
        if max(self.stream_starts) >= self.latency or max([0, *self.reset_offsets]) >= period:
            raise SimulationError(
                f"Levels must start within the run's {self.latency:g} steps, and be reset within "
                f"the period's {period}."
            )

    def _check_neurons(self) -> None:
        lengths = {len(array) for array in (self.thresholds, self.inhibition, self.cores)}
        if lengths != {self.n_total} or len(self.weight_units) != len(self.projections):
            raise SimulationError(f"The program's arrays do not describe {self.n_total} neurons.")
        if not np.isin(self.relays, np.arange(self.n_total)[self.spiking]).all():
            raise SimulationError("Relays must be spiking neurons.")
        lowest = 0 if self.profile.cores else -1
        if not lowest <= self.cores[self.spiking].min() <= self.cores.max() < self.n_total:
            raise SimulationError(f"Cores must be numbered from 0 to at most {self.n_total - 1}.")

    def _check_values(self) -> None:
        if (self.thresholds[self.spiking].min() <= 0 and not self.exact) or (
            self.inhibition < 0
        ).any():
            raise SimulationError("Thresholds must be positive, and self-inhibition at least 0.")
        longest = (2 + 64 * len(self.projections)) * self.clock.window
        longest = _LONGEST_RUN if self.populations else longest
        most = _LONGEST_RUN if self.populations else MAX_STEPS
        if not (2 <= self.steps <= most and 0 < self.latency <= longest):
            raise SimulationError(
                f"A run lasts {self.latency}, with {self.steps} steps per window; it must be in "
                f"(0, {longest:g}], with 2 to {most} steps."
            )
        arrays = [self.inhibition, np.array([self.latency])]
        arrays += [] if self.float_bits else [self.thresholds]
        parts = [part for projection in self.projections for part in projection.parts]
        arrays += [] if self.exact else [part.weights for part in parts]
        arrays += [part.all_delays for part in parts if isinstance(part, Sparse)]
        if not all(map(self.neuron.holds, arrays)):
            raise SimulationError(
                f"On {self.profile.name}, weights, delays and thresholds are whole numbers "
                "of at most 48 bits."
            )

    def within(self, keys: dict[str, Any], settings: str = "", like: Stepped | None = None) -> bool:
        """Whether its rule is one that `keys` accept, and its populations set only `settings`."""
        rule = self.profile.stepped
        return bool(
            rule and not unaccepted(rule, keys, like) and not self.settings_beyond(settings)
        )

    def settings_beyond(self, settings: str) -> list[str]:
        """What else its populations set."""
        own = {f.name for p in self.populations for f in fields(p) if vars(p)[f.name] is not None}
        return sorted(own - set(settings.split()))

    @cached_property
    def count_type(self) -> Any:
        """It holds a neuron's spikes in one run. Half the bytes are faster, where they suffice."""
        most = self.settings.spikes_per_step.max() if self.profile.stepped else 0
        return np.int32 if most * self.latency < 2**31 else np.int64

    @cached_property
    def neuron(self) -> Neuron:
        return neuron_of(self.profile)

    @property
    def float_bits(self) -> int | None:
        """The size of the floats that hold its state, unless that is whole numbers."""
        rule = self.profile.stepped
        return rule.float_bits if rule and self.populations else None

    @property
    def saturates_each_sum(self) -> bool:
        rule = self.profile.stepped
        return bool(rule and rule.orders_its_sums and not self.stream_period)

    @property
    def exact(self) -> bool:
        """Whether its chip is the ideal one of a spike-train network."""
        return bool(self.profile.stepped and self.profile.stepped.exact)

    @property
    def clock(self) -> Clock:
        neuron = self.neuron
        return Clock(neuron.window(self.steps), neuron.tick, self.latency, neuron.input_interval)

    @cached_property
    def recurrent(self) -> bool:
        """Whether a level hears itself or a later one."""
        pairs = zip(self.projections, self.level_slices[1:], strict=True)
        return any(latest_source(level) >= neurons.start for level, neurons in pairs)

    @property
    def single_spikes(self) -> bool:
        """Whether it is laid out so that only each neuron's first spike matters."""
        return not (self.populations or self.recurrent)

    @cached_property
    def settings(self) -> Settings:
        """Of a clocked chip: the populations' values, and the profile's where they have none."""
        rule, sizes = self.profile.stepped, [level.size for level in self.projections]
        assert rule is not None
        decays = (rule.current_decay.fraction, rule.potential_decay.fraction)
        usual = (*decays, rule.bias, self.refractory, rule.spikes_per_step)
        found: dict[str, Any] = dict(zip(NUMBERS, usual, strict=True))
        found |= {"input_loss": rule.input_loss.fraction, "subtracts": rule.reset == "subtract"}
        if self.populations:
            found |= {name: self._per_neuron(name, found[name]) for name in NUMBERS}
            resets = [population.reset or rule.reset for population in self.populations]
            found["subtracts"] = np.repeat(np.array(resets) == "subtract", sizes)
            found["input_loss"] = self.neuron.input_loss(found["current_decay"])
        most, bursts = (
            found.pop("spikes_per_step"),
            found["subtracts"] & ~self.readouts[self.spiking],
        )
        most = np.where(bursts | self.exact, most, np.minimum(most, 1))
        thresholds = np.where(most > 0, self.thresholds[self.spiking], _OUT_OF_REACH)
        return Settings(**found, spikes_per_step=most, thresholds=thresholds)

    @property
    def terms(self) -> dict[str, Floats]:
        """[spiking neuron] the further settings of populations whose state is in floats."""
        return {name: self._per_neuron(name, usual) for name, usual in TERMS.items()}

    def _per_neuron(self, name: str, usual: float) -> Floats:
        given = (getattr(population, name) for population in self.populations)
        values = (usual if value is None else value for value in given)
        return np.concatenate(list(map(np.full, (p.size for p in self.projections), values)))

    @property
    def levels(self) -> tuple[Sparse, ...]:
        """Every synapse, listed. For shared kernels that can take far more memory."""
        return tuple(projection.sparse for projection in self.projections)

    @cached_property
    def level_slices(self) -> tuple[slice, ...]:
        """The neurons of each level; level 0 is the input neurons."""
        return level_slices(self.n_inputs, self.projections)

    @property
    def spiking_levels(self) -> Iterator[tuple[Sparse, slice]]:
        """Each level's synapses, and its neurons."""
        return zip(self.levels, self.level_slices[1:], strict=True)

    @property
    def n_total(self) -> int:
        """Input, spiking and relay neurons."""
        return self.level_slices[-1].stop

    @property
    def n_cores(self) -> int:
        """The cores in use, which are 0 on a chip that has none."""
        return int(self.cores.max()) + 1

    @property
    def spiking(self) -> slice:
        return slice(self.n_inputs, self.n_total)

    @cached_property
    def model_neurons(self) -> Ints:
        """For each neuron of the model, its number on the chip."""
        return np.setdiff1d(np.arange(self.n_total), self.relays)

    @property
    def transits(self) -> Floats:
        """[neuron] the time from its spike to the start of a ramp, without the synapse's delay."""
        is_input = np.arange(self.n_total) < self.n_inputs
        return np.where(is_input, self.neuron.input_transit, self.neuron.transit)

    @cached_property
    def fan_out(self) -> Ints:
        """The synapses that each neuron's spike reaches, its self-inhibition among them."""
        return fan_out(self.n_inputs, self.projections) + (self.inhibition > 0)

    def level_fan_in(self, index: int) -> Ints:
        """[neuron of that projection] its synapses, with those that repeat a strong weight."""
        if not self._repeats:
            return self.projections[index].fan_in
        return self._repeats[index].total_sizes().astype(np.int64)

    def level_fan_out(self, index: int) -> Ints:
        """[neuron] the same synapses, by their source."""
        if not self._repeats:
            return self.projections[index].fan_out(self.n_total)
        level = self._repeats[index]
        return np.bincount(level.sources, level.weights, self.n_total).astype(np.int64)

    @cached_property
    def _repeats(self) -> tuple[Sparse, ...]:
        """Where synapses have a largest strength, how many of them each weight takes."""
        if self.neuron.synapse_max == np.inf:
            return ()
        return tuple(
            replace(level, weights=np.ceil(abs(level.weights) / self.strongest_synapse(k) - 1e-9))
            for k, level in enumerate(self.levels)
        )

    def strongest_synapse(self, index: int) -> float:
        """The largest weight that one synapse of that projection carries, or `inf`."""
        strongest, unit = self.neuron.synapse_max, self.weight_units[index]
        if strongest == np.inf or not unit:
            return strongest
        # The gain is turned down by a whole factor, so that every weight stays a whole number.
        largest = unit * self.profile.weights.largest
        return float(largest / np.ceil(largest / strongest - 1e-9))

    @property
    def signed(self) -> bool:
        return any(p.weights.min(initial=0) < 0 for level in self.projections for p in level.parts)

    @property
    def refractory(self) -> float:
        """The chip time for which a neuron rests after a spike, unless its population says."""
        return 0.0 if self.stream_period else min(self.latency, self.neuron.refractory_max)

    @cached_property
    def reset_time(self) -> float | None:
        """The chip time that clearing the chip takes after a run, if the profile says."""
        if self.stream_period:
            return 0.0
        delay = rise = 0.0
        if self.profile.reset.clears not in (None, "everything"):
            for projection, neurons in zip(self.projections, self.level_slices[1:], strict=True):
                delays = (part.all_delays for part in projection.parts if isinstance(part, Sparse))
                delay = max([delay, *(each.max(initial=0) for each in delays)])
                rise = max(rise, (projection.total_sizes() / self.thresholds[neurons]).max())
        return self.neuron.reset_time(float(delay), float(rise * self.latency))

    @property
    def period(self) -> float | None:
        """The chip time from one sample's start to the next one's, if that is known."""
        if self.stream_period:
            return float(self.stream_period)
        return None if self.reset_time is None else self.latency + self.reset_time

    @property
    def span(self) -> float:
        """The chip time within which a sample's spikes lie.

        In a stream, the last of those that clear a level may come in its next turn.
        """
        period = self.stream_period
        return max(self.stream_starts) + 2 * period if period else self.latency

    @property
    def readouts(self) -> Mask:
        """Output neurons that the chip keeps apart: no self-synapse, and one spike a step."""
        return (np.arange(self.n_total) >= self.level_slices[-1].start) & self.uses_readouts

    def synapses(self, kernels: bool = True) -> tuple[Ints, Ints, Floats, Floats]:
        """Sources, targets, weights and delays of all synapses, self-inhibition among them.

        Without `kernels`, those of convolutions are left out.
        """
        loops = np.flatnonzero(self.inhibition)
        parts: list[Any] = [(loops, loops, -self.inhibition[loops], np.zeros(len(loops)))]
        for projection, neurons in zip(self.projections, self.level_slices[1:], strict=True):
            for level in [projection.sparse] if kernels else projection.parts:
                if isinstance(level, Sparse):
                    targets = level.targets + neurons.start
                    parts.append((level.sources, targets, level.weights, level.all_delays))
        sources, targets, weights, delays = map(np.concatenate, zip(*parts, strict=True))
        return sources, targets, weights, delays
