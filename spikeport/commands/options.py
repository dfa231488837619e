"""The values into which commands gather their keywords. Fields are named as the keywords are."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from hardware_profiles import Profile, load_profile
from hardware_profiles.host_profiles import load_host
from hardware_profiles.units import in_base_units
from mapper import Deployment, Options
from mapper.options import check_ranges, flag, in_range
from simulator.engines import check_engine
from snn_base.values import Floats
from snn_models.model import Model
from spikeport.access import PathLike
from spikeport.analysis.validation.baselines import scored_baseline
from spikeport.analysis.validation.scoring import Scoring
from spikeport.data.loading import Parsed, calibration_samples, example_samples, load_data
from spikeport.data.samples import Data, Samples
from spikeport.data.sequences import SequenceSamples
from spikeport.errors import InputError
from spikeport.portable.columns import Columns
from spikeport.readers.labelling import as_targets_mean
from spikeport.readers.models import as_network

MAX_CHIPS = 10_000
Given = TypeVar("Given", bound=Model | Deployment)


@dataclass(frozen=True)
class DataOptions:
    data: Any
    calibration: Any
    target: Columns
    task: str | None
    limit: int | None
    layout: str | None = None

    @cached_property
    def parsed(self) -> Parsed:
        return Parsed(self.data)

    @cached_property
    def parsed_calibration(self) -> Parsed:
        return Parsed(self.calibration)

    def example(self, predicting: bool = False) -> Floats:
        """From the data that is read first, whose columns then bind the other's."""
        if self.calibration is not None:
            return example_samples(self.parsed_calibration, self.target, True, test_only=False)
        return example_samples(self.parsed, self.target, predicting, test_only=predicting)

    def settled(self, given: Given) -> Given:
        return with_settled_rule(
            given, (self.parsed, self.parsed_calibration), self.target, self.layout
        )

    def scored(self, given: Model | Deployment, optional_target: bool = False) -> Samples:
        data = self._loaded(given, test_only=True, optional_target=optional_target)
        return limited(data.test.for_features(as_network(given).n_features), self.limit)

    def _loaded(self, given: Model | Deployment, **how: Any) -> Data:
        return load_data(self.parsed, self.target, network=given, layout=self.layout, **how)

    def split(
        self, given: Model | Deployment, seed: int, hold_out: bool = True
    ) -> tuple[Samples, Samples]:
        """The samples to calibrate on, and those to score."""
        network, calibrating = as_network(given), None
        if self.calibration is not None:
            calibrating = calibration_samples(
                self.parsed_calibration, given, self.target, self.layout
            )
        data = self._loaded(given, calibration=calibrating)
        test = data.test.for_features(network.n_features)
        if calibrating is not None:
            test = replace(test, warnings=test.warnings + calibrating.warnings)
        elif data.train is not None:
            calibrating = data.train.for_features(network.n_features)
        elif (
            hold_out
            and isinstance(test, SequenceSamples)
            and (len(test) == 1 or network.carry_over)
        ):
            calibrating = test  # a held-out sample would be missing from the next one's state
        elif hold_out:
            calibrating, test = _with_a_fifth_held_out(test, seed)
        else:
            raise InputError(
                "--explain maps the model anew, and a deployment does not hold its calibration "
                "samples. Give them with --calibration DATA."
            )
        return calibrating, limited(test, self.limit)


def with_settled_rule(
    given: Given, sources: Sequence[Parsed], target: Columns, layout: str | None
) -> Given:
    """If a file leaves its rule for labels open, all the targets decide, whatever is scored."""
    targets = []
    for source in sources if given.head.open_to_targets else ():
        with suppress(InputError):  # there is no such data, or loading it later says what is wrong
            data = load_data(source, target, network=given, layout=layout)
            found = (split.y for split in (data.test, data.train) if split)
            targets += [y.reshape(len(y), -1) for y in found if y is not None]
    return as_targets_mean(given, targets)


@dataclass(frozen=True)
class HostOptions:
    host: PathLike
    baseline: Any
    baseline_energy: str | float | None = None
    rate: float | None = None

    def __post_init__(self) -> None:
        check_ranges(self, rate=(float, 1e-9, 1e12))
        if isinstance(self.baseline_energy, Real):  # so that the report's command has a unit
            object.__setattr__(self, "baseline_energy", f"{self.baseline_energy} J")
        self._baseline_joules()

    def _baseline_joules(self) -> float | None:
        if self.baseline_energy is None:
            return None
        with suppress(ValueError):
            if 1e-15 <= (joules := in_base_units("J", self.baseline_energy)) <= 1e6:
                return joules
        raise InputError(
            f"--baseline-energy is {self.baseline_energy!r}; it must be the energy of one sample, "
            'from 1 fJ to 1e6 J, with its unit, such as "656 uJ".'
        )

    def applied_to(self, scoring: Scoring, network: Model, scored: Samples) -> Scoring:
        host = load_host(self.host)
        baseline = scored_baseline(self.baseline, network, scored, scoring.task)
        joules = self._baseline_joules()
        return replace(
            scoring, host=host, baseline=baseline, baseline_joules=joules, rate=self.rate
        )


def _with_a_fifth_held_out(samples: Samples, seed: int) -> tuple[Samples, Samples]:
    if len(samples) < 2:
        raise InputError(
            f"{samples.name} has 1 sample, and none to spare for calibration. Give --calibration."
        )
    order, held = np.random.default_rng(seed).permutation(len(samples)), max(1, len(samples) // 5)
    name = f"a held-out fifth of {samples.name} (seed {seed})"
    return samples.subset(np.sort(order[:held]), name), samples.subset(np.sort(order[held:]))


def profile_for(given: Model | Deployment, profile: PathLike | Profile | None) -> Profile:
    if isinstance(given, Deployment):
        return given.profile
    return load_profile(given.default_profile if profile is None else profile)


def check_unchanged(deployment: Deployment | None, profile: Any, options: Options) -> None:
    """Refuse mapping options for a deployment, or without one for a chip's own weights."""
    chosen = [k for k, value in vars(options).items() if value not in (None, False) and k != "seed"]
    reason = "--chip-weights keeps the weights as they are. Leave it out"
    if deployment is not None:
        mapped = deployment.profile
        if profile is not None and not load_profile(profile).same_chip(mapped):
            chosen.append("profile")
        reason = f"this is a deployment, mapped to {mapped.name}. Leave it out, or give the model"
    if chosen:
        raise InputError(f"{flag(chosen[0])} applies to mapping, but {reason}.")


def limited(samples: Samples, limit: int | None) -> Samples:
    if limit is None:
        return samples
    return samples.subset(slice(in_range("--limit", limit, int, 1, math.inf)))


@dataclass(frozen=True)
class SpikeOptions:
    """Where the scored spikes come from: a simulation, or a recording."""

    chips: int
    engine: str = "native"
    cross_check: int | None = None
    calibrate_per_chip: bool = False
    recorded: Any = None
    time_unit: str | None = None
    fit_decoder: float | None = None

    def __post_init__(self) -> None:
        unfit = {"--time-unit": self.time_unit, "--fit-decoder": self.fit_decoder is not None}
        reason = "describes a recording; give one with --recorded SPIKES"
        if self.recorded is not None:
            unfit = {"--engine": self.engine != "native", "--chips": self.chips != 1}
            unfit["--calibrate-per-chip"] = self.calibrate_per_chip
            unfit["--cross-check"] = bool(self.cross_check)
            reason = "applies to a simulation, which --recorded replaces; leave it out"
        if flag := next(filter(unfit.get, unfit), None):
            raise InputError(f"{flag} {reason}.")
        check_engine(self.engine)
        check_ranges(self, chips=(int, 1, MAX_CHIPS), cross_check=(int, 0, math.inf))
