"""A whole profile, and the checks that span its tables."""

import math
from operator import attrgetter
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from hardware_profiles.schema.base import (
    ADAPTED,
    Evidence,
    Section,
)
from hardware_profiles.schema.costs import Energy, Reset, StepTime
from hardware_profiles.schema.limits import Cores, Importer, Layers, Noise, Weights
from hardware_profiles.schema.rules import Clockless, Continuous, Stepped


class Figure(Section):
    """One value as the file wrote it, and where it comes from."""

    value: Any
    """The value, with its unit if it has one."""
    basis: Literal["published", "simulated", "derived", "assumed", "user"] = "user"
    """How it was come by; `"simulated"` means by the maker."""
    source: str | None = None
    """The name of an entry in `[sources]`."""
    note: str | None = None
    """Any remark on it."""


class Profile(Section):
    """A chip: its neuron, its limits, its faults and its energy."""

    name: str = Field(min_length=1, max_length=200)
    """The name that reports show."""
    description: str = ""
    """One sentence about the chip."""
    checked_against: str = "nothing"
    """The simulators or recordings with which the profile was compared, for reports."""
    evidence: Evidence | None = None
    """What stands behind the profile."""
    caveats: tuple[str, ...] = ()
    """Each becomes a warning in every report. A saved deployment or a copied profile also gets the
    caveats that its built-in original has gained since."""
    lifted_by_lava: tuple[str, ...] = ()
    """A caveat that begins with one of these texts is left out where Lava's stock neuron runs."""
    sources: dict[str, str] = Field(default={})
    """The publications or files that figures come from, each under a short name."""
    continuous: Continuous | None = None
    """The neuron of a chip in continuous time."""
    stepped: Stepped | None = None
    """The neuron of a clocked chip."""
    clockless: Clockless | None = None
    """The neuron of a chip that takes each event in turn. It needs `[layers]`."""
    layers: Layers | None = None
    """What such a chip's convolution layers hold. This takes the place of `[cores]`."""
    weights: Weights = Weights()
    """The resolution of the weights."""
    importer: Importer | None = None
    """How the maker's software maps a spike-train network to a clocked chip; see `--plain`."""
    noise: Noise = Noise()
    """The faults of the analog circuits of a chip in continuous time."""
    cores: Cores | None = None
    """Limits on what a core, a chip and a system hold."""
    energy: Energy = Energy()
    """The prices from which a sample's energy is estimated."""
    other_energies: dict[str, dict[str, str]] = Field(default={})
    """By source, the keys of `[energy]` on which it disagrees. Reports then give a range."""
    step_time: StepTime | None = None
    """For a clocked chip with `[cores]`, whose step takes as long as its busiest core."""
    reset: Reset = Reset()
    """How the chip is cleared between two samples."""
    figures: dict[str, Figure] = Field(default={}, repr=False)
    """Each value as the file wrote it, with its basis and source. Spikeport fills this in."""

    @model_validator(mode="after")
    def _one_neuron(self) -> Self:
        if [self.continuous, self.stepped, self.clockless].count(None) != 2:
            raise ValueError(
                "a profile needs either a [continuous] or a [stepped] table, or else [clockless]"
            )
        if self.stepped and not self.stepped.exact and self.weights.bits is None:
            raise ValueError("a [stepped] chip needs weights.bits")
        if self.importer and not self.stepped:
            raise ValueError("[importer] applies to [stepped] chips only")
        if self.step_time and not self.stepped:
            raise ValueError("[step_time] applies to [stepped] chips only")
        if not self.continuous and self.noise != Noise():
            raise ValueError("[noise] applies to [continuous] chips only")
        decays = self.continuous is not None and self.continuous.tau_syn < math.inf
        if self.reset.clears == "potential" and not decays:
            raise ValueError('reset.clears = "potential" needs a finite continuous.tau_syn')
        jitter = max(self.noise.jitter, self.noise.relay_jitter)
        if self.continuous and jitter > self.continuous.window / 4:
            raise ValueError("noise.jitter and relay_jitter must be at most a quarter window")
        return self

    @model_validator(mode="after")
    def _without_a_clock(self) -> Self:
        if (self.clockless is None) != (self.layers is None) or (self.layers and self.cores):
            raise ValueError("[clockless] and [layers] go together, and take the place of [cores]")
        if self.clockless and (self.weights.bits or 99) > self.clockless.potential_bits - 2:
            raise ValueError("[clockless] needs weights.bits, at least 2 below its potential_bits")
        return self

    @model_validator(mode="after")
    def _other_energies(self) -> Self:
        if unlisted := self.other_energies.keys() - self.sources.keys():
            raise ValueError(f"other_energies.{min(unlisted)} must be listed under [sources]")
        try:
            self.energy_variants()
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise ValueError(f"other_energies needs keys and units as in [energy]: {key}") from None
        return self

    def energy_variants(self) -> list[Energy]:
        """The figures according to each of the other sources."""
        changes = map(Energy.model_validate, self.other_energies.values())
        return [self.energy.model_copy(update=c.model_dump(exclude_unset=True)) for c in changes]

    def adapted(self, key: str, seconds: float) -> "Profile":
        """With a time that the mapper had to lengthen, such as `stepped.step`."""
        section, name = key.split(".")
        figure = Figure(value=f"{float(seconds)!r} s", note=ADAPTED)
        changed = getattr(self, section).model_copy(update={name: float(seconds)})
        return self.model_copy(update={section: changed, "figures": self.figures | {key: figure}})

    def adapted_like(self, other: "Profile") -> "Profile":
        profile = self
        for key in (key for key, figure in other.figures.items() if figure.note == ADAPTED):
            if key in self.figures:
                profile = profile.adapted(key, attrgetter(key)(other))
        return profile

    def same_chip(self, other: "Profile") -> bool:
        """Whether they differ at most in their wording, which a later version may correct."""
        wording: Any = {"description": True, "checked_against": True}
        wording["figures"] = {"__all__": {"note"}}
        mine = self.adapted_like(other)
        return mine.model_dump(exclude=wording) == other.model_dump(exclude=wording)

    @property
    def tree(self) -> dict[str, Any]:
        """The profile as TOML would hold it, with nothing left to inherit."""
        tree = self.model_dump(include={"name", "description", "checked_against", "sources"})
        optional = {"evidence", "caveats", "lifted_by_lava", "other_energies"}
        tree |= self.model_dump(mode="json", include=optional, exclude_defaults=True)
        for key, figure in self.figures.items():
            section, name = key.split(".", 1)
            tree.setdefault(section, {})[name] = figure.model_dump(exclude_none=True)
        return tree

    def __repr__(self) -> str:
        return f"Profile({self.name!r})"
