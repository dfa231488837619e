"""A level of leaky neurons, described by its own values, whichever framework they came from.

The mapper and the exporters ask the level, and never a NIR graph's `Convention`. To add a key:
1. Describe it in `LeakyLevel`. If NIR files need it, add a choice to `convention.py`, and translate
   it in `neurons.py`.
2. Teach it to `snn_base/leaky.py`, the one step of the model, the fits and the host's levels, and
   to the backward pass in `mapper/spike_trains/finetuning/replay.py`.
3. For `ideal`, give `Population` the same name, and pass it on in `mapper/spike_trains/exact.py`.
   Teach it to `simulator/clocked/float_engine.py` and `simulator/brian/floats.py`, which are
   written apart from the model so that they check it.
4. Say in `mapper/spike_trains/differences.py` what a chip that lacks it does instead.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from snn_base.leaky import OUTPUTS, Firing, Terms
from snn_base.projections import Projection
from snn_base.values import Floats, NetworkError, Value, frozen_floats, frozen_ints, real_array
from snn_models.spike_trains.geometry import Geometry

RESETS = ("zero", "subtract")
_ALLOWED = {"fires": (">", ">="), "reset": RESETS, "output": OUTPUTS}
_ABSENT = {"threshold": np.inf, "floor": -np.inf}


@dataclass(frozen=True, eq=False, kw_only=True)
class Layout(Value):
    """A level's neurons and what they hear. Sources count the inputs first, then each level."""

    name: str
    synapses: Projection
    shape: Any = None  # flat, if it is not given
    order: Any = None  # our number, within the level, of each neuron in the framework's order
    geometry: Geometry | None = None

    def __post_init__(self) -> None:
        own = np.arange(size := self.synapses.size)
        shape = frozen_ints([size] if self.shape is None else self.shape, "shape")
        self._set(name=str(self.name), shape=tuple(shape.tolist()))
        self._set(order=frozen_ints(own if self.order is None else self.order, "order"))
        if self.geometry is not None:
            parts: Any = (tuple(frozen_ints(part, "geometry").tolist()) for part in self.geometry)
            self._set(geometry=Geometry(*parts))
        each_once = np.array_equal(np.sort(self.order), own)
        self._require_alike(each_once and math.prod(self.shape) == size)

    def _require_alike(self, alike: bool) -> None:
        if not alike:
            raise NetworkError(f"The arrays of {self.name!r} do not describe the same neurons.")

    def _for_each_neuron(self, key: str) -> None:
        values, size = np.atleast_1d(real_array(getattr(self, key), key)), self.synapses.size
        if not (values == _ABSENT.get(key, np.nan)).all():
            values = frozen_floats(values, f"{key} of {self.name!r}", 1)
        self._require_alike(values.shape in ((1,), (size,)))
        (values := np.resize(values, size)).flags.writeable = False
        self._set(**{key: values})


@dataclass(frozen=True, eq=False, kw_only=True)
class LeakyLevel(Layout):
    """Its delays are in steps. Give one number for the level, or one per neuron. In every step,

    i = (1 − current_decay) i + current_gain (W s + input_bias + cycle_bias),
    v = (1 − potential_decay) v + potential_gain i + bias,

    and then a neuron fires, is reset, and is held above its floor. `snn_base.leaky` has that step,
    and a chip's `Population` uses the same names.
    """

    current_decay: Any = 1.0
    potential_decay: Any = 0.0
    current_gain: Any = 1.0
    potential_gain: Any = 1.0
    input_bias: Any = 0.0
    cycle_bias: Any = 0.0  # that of an edge that closes a cycle, or that a delay holds back
    cycle_bias_from: Any = 0.0  # the first step in which that acts
    bias: Any = 0.0
    threshold: Any = np.inf  # a level without one never fires, and passes on its potentials
    reset_potential: Any = 0.0
    floor: Any = -np.inf
    start: Any = 0.0  # the potential before the first step
    fires: str = ">"
    spikes_per_step: int | None = 1  # at most; `None` is any number
    reset: str = "zero"  # which sets the potential to `reset_potential`, or "subtract"
    no_reset: bool = False  # a spike leaves the potential as it is; a chip then uses `reset`
    reset_delay: bool = False  # the reset follows the next step's update
    second_reset: bool = False  # what a subtraction leaves above θ is reset again, or refunded
    output: str = "spikes"  # or "potential", at the step's end, or "reached", before the reset
    recorded_late: bool = False  # the readout sees a spike in the step after it is fired
    max_pool: bool = False  # in place of W s, it hears the largest of its sources' values
    # [2, neuron] a step over the time constants of current and potential, if the framework names
    # both. Only a maker's importer reads them, in place of the decays.
    leak_rates: Floats | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in Terms._fields:
            self._for_each_neuron(key)
        for key, allowed in _ALLOWED.items():
            if (value := getattr(self, key)) not in allowed:
                raise NetworkError(
                    f"{key} of {self.name!r} is {value!r}; give one of {', '.join(allowed)}."
                )
        if (most := self.spikes_per_step) is not None and (most < 1 or most % 1):
            raise NetworkError(f"spikes_per_step of {self.name!r} is {most}; give 1 or more.")
        subtracts = self.reset == "subtract" and not self.no_reset
        if self.threshold.min() <= 0 and (subtracts or most != 1):
            raise NetworkError(
                f"{self.name!r} has a threshold of {self.threshold.min():g}; one that is "
                "subtracted or that counts spikes must be positive. Check the file and --reset."
            )
        self._set(spikes_per_step=most and int(most), no_reset=bool(self.no_reset))
        self._set(recorded_late=bool(self.recorded_late), max_pool=bool(self.max_pool))
        self._set(reset_delay=bool(self.reset_delay) and not self.no_reset)
        self._set(second_reset=bool(self.second_reset) and subtracts)

    @property
    def spiking(self) -> bool:
        """Whether it passes on spikes, as a chip can."""
        return self.output == "spikes" and not self.firing.never

    @property
    def origin(self) -> Floats:
        """The potential from which that of a chip counts, since a chip resets to 0."""
        return self.reset_potential * (self.reset == "zero")

    @property
    def bursts(self) -> bool:
        """Whether it fires several times in a step, and keeps what is left."""
        return self.spikes_per_step != 1 and self.reset == "subtract"

    @property
    def terms(self) -> Terms:
        return Terms(*(getattr(self, key) for key in Terms._fields))

    @property
    def firing(self) -> Firing:
        return Firing(
            never=bool(np.isinf(self.threshold).all()),
            at_threshold=self.fires == ">=",
            most_spikes=float(self.spikes_per_step or np.inf),
            subtracts=self.reset == "subtract",
            no_reset=self.no_reset,
            reset_delay=self.reset_delay,
            second_reset=self.second_reset,
            output=OUTPUTS.index(self.output),
        )
