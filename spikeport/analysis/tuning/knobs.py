"""The settings that `tune` can vary, and the search along one. A lower value is cheaper."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from hardware_profiles import Profile, neuron_of
from mapper import calibration_for
from mapper.options import Options, flag
from snn_models.model import Model
from spikeport.errors import InputError
from spikeport.results.tuning import Trial

_REFINEMENTS = 3

# From values to their trials, in order. It may work ahead, so what is not read is not kept.
Try = Callable[[Sequence[float]], Iterable[Trial]]


@dataclass(frozen=True)
class Knob:
    name: str  # as in `Options`
    ladder: tuple[float, ...]  # the values that are tried first
    whole: bool

    def between(self, low: float, high: float) -> float | None:
        """The geometric middle, unless the two are as good as equal."""
        middle = math.sqrt(low * high)
        middle = round(middle) if self.whole else float(f"{middle:.2g}")
        return middle if low < middle < high and high > 1.1 * low else None


CORES = Knob("cores", (1, 2, 4, 8, 16), True)  # times the fewest that hold the network


def knobs(
    vary: str | Sequence[str] | None, network: Model, profile: Profile, options: Options
) -> list[Knob]:
    """By default, what sets the cost of this kind of chip."""
    offered = _offered(network, profile)
    if vary is None:
        free = [name for name in offered if getattr(options, name) is None and name != CORES.name]
        vary = free[:1] or list(offered)[:1]
    names = vary.split(",") if isinstance(vary, str) else vary
    chosen = []
    for name in dict.fromkeys(word.strip().lower().replace("-", "_") for word in names or [""]):
        if name not in offered:
            words = " or ".join(word.replace("_", "-") for word in offered)
            raise InputError(f"--vary is {name!r}; on {profile.name} it must be {words}.")
        if getattr(options, name) is not None:
            raise InputError(f"{flag(name)} is what tune varies here; leave it out.")
        chosen.append(offered[name])
    return chosen


def _offered(network: Model, profile: Profile) -> dict[str, Knob]:
    fixed = calibration_for(network).fixed_options
    every = [*_of_the_chip(profile), *([CORES] if profile.cores else [])]
    return {knob.name: knob for knob in every if knob.name not in fixed}


def _of_the_chip(profile: Profile) -> list[Knob]:
    most = profile.weights.bits or 24
    ladder = (*(bits for bits in (1, 2, 4, 6, 8, 12, 16) if bits < most), most)
    bits = Knob("weight_bits", ladder, True)
    if (longest := neuron_of(profile).tau_windows) is None:
        return [Knob("steps", tuple(2**k for k in range(2, 13)), True), bits]
    ratios = [4.0**k for k in range(-1, 11)]
    if profile.cores:  # a real chip, whose profile has its longest time constants
        ratios = [ratio for ratio in ratios if ratio < longest]
        ratios += [longest] if longest < 4**10 else []
    both = [Knob("tau_ratio", tuple(ratios), False), bits]
    return both[::-1] if profile.weights.bits else both


def energy_knob(network: Model, profile: Profile, options: Options) -> Knob | None:
    """The setting that makes a sample cheaper on this chip, if it has one and it is free."""
    offered, fades = _offered(network, profile), profile.reset.clears == "potential"
    knob = offered.get("steps") or (offered.get("tau_ratio") if fades else None)
    return knob if knob and getattr(options, knob.name) is None else None


def search(knob: Knob, attempt: Try) -> list[Trial]:
    """All trials, from the cheapest."""
    trials = list(_climb(attempt(knob.ladder)))
    for _ in range(_REFINEMENTS):
        values = [trial.value for trial in trials]
        place = trials.index(best(trials))
        gaps = [values[max(place - 1, 0) : place + 1]]
        gaps += [] if trials[place].meets else [values[place : place + 2]]
        middles = [knob.between(*gap) for gap in gaps if len(gap) == 2]
        trials += attempt([middle for middle in middles if middle is not None])
        trials.sort(key=lambda trial: trial.value)
    return trials


def best(trials: Sequence[Trial]) -> Trial:
    """The cheapest that meets the target; failing that, the nearest to it."""
    nearest = min(trials, key=_distance)
    return next((trial for trial in trials if trial.meets), nearest)


def _distance(trial: Trial) -> float:
    return float("inf") if trial.miss is None else trial.miss


def _climb(trials: Iterable[Trial]) -> Iterator[Trial]:
    """A deep network may be no better for many rungs, so only success ends the climb."""
    for trial in trials:
        yield trial
        if trial.meets:
            return
