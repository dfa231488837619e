"""Follow recorded numbers back to the data and to spike times."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.readers.linear.expression import Expression
from spikeport.readers.modules.affine.running import Firing, TimesRun
from spikeport.readers.modules.neurons.base import floats
from spikeport.readers.modules.operations import NotModelledError, reduced_ids, refusal
from spikeport.readers.modules.pullback import Heard, Pullback, Source, is_direct
from spikeport.readers.modules.recording import Operation, Traced

_LIMITS = {"clamp": ("min", "max"), "hardtanh": ("min_val", "max_val")}
_LIMITS |= dict.fromkeys(("clamp_min", "clamp_max", "relu"), _LIMITS["clamp"])
_NOT_AFFINE = "which an affine spiking network cannot hold"


@dataclass(eq=False, kw_only=True)
class Times(Source):
    """A layer's spike times, perhaps with what stands for a late or missing spike."""

    firing: Firing
    last_spike: float | None = None
    horizon: float | None = None


@dataclass(eq=False, kw_only=True)
class Clamped(Source):
    """What it has `heard`, between limits. Only the outputs can be that."""

    operation: Operation
    limits: Floats  # [low or high, element]


class TimesPullback(Pullback):
    def __init__(self, run: TimesRun) -> None:
        super().__init__(run)
        self.earliest: list[tuple[Operation, Heard]] = []  # what each horizon is measured from

    def times(
        self, firing: Firing, last_spike: float | None = None, horizon: float | None = None
    ) -> Source:
        shape = firing.times.shape[1:]
        times = Times(firing.name, shape, firing=firing, last_spike=last_spike, horizon=horizon)
        return self._sources.setdefault((firing, last_spike, horizon), times)

    def _located(self, operation: Operation, places: Ints) -> tuple[Source, Ints, Ints, Ints]:
        if operation.name == "input":
            return super()._located(operation, places)
        source = self.times(operation.arguments["firing"])
        return source, np.zeros_like(places), *np.divmod(places, source.size)

    def _made_by(self, operation: Operation, places: Ints) -> Expression:
        name, given = operation.name, operation.arguments
        if name == "nan_to_num" and given["posinf"] is not None:
            own = _ids(operation, "self", places)
            return self._ended(operation, own, last_spike=float(given["posinf"]))
        if name in ("where", "masked_fill"):
            return self._filled(operation, places)
        if name == "index_add":
            return self._index_add(operation, places)
        for end in ("other", "max", "self") if name in ("minimum", "clamp", "clamp_max") else ():
            if given.get("min") is None and (horizon := self._horizon(operation, end, places)):
                own = _ids(operation, "other" if end == "self" else "self", places)
                return self._ended(operation, own, horizon=horizon)
        if name in _LIMITS or name in ("minimum", "maximum"):
            return self._clamped(operation, places)
        return super()._made_by(operation, places)

    def max_pool(self, name: str, ids: Ints, windows: Ints) -> Expression:
        raise NotModelledError(f"a max-pool in its layer {name or 'forward'!r}, {_NOT_AFFINE}")

    def _ended(self, operation: Operation, ids: Ints, **end: float) -> Expression:
        heard = self.heard(ids, 0)
        source = heard.blocks[0][0] if len(heard.blocks) == 1 else None
        if not (isinstance(source, Times) and source is self.times(source.firing)):
            raise refusal(operation, "which is not applied to the times of one spiking layer")
        if not is_direct(heard):
            raise refusal(operation, "which must come before any other change of the times")
        neurons = heard.values.listed.indices - self.taps[source, 0][0]
        return Expression.of_neurons(self.block(self.times(source.firing, **end), 0)[neurons])

    def _filled(self, operation: Operation, places: Ints) -> Expression:
        """One number in the place of `inf`."""
        where = operation.name == "where"
        mask, fill, kept = ("condition", "self", "other") if where else ("mask", "value", "self")
        test, tested = self._origin(_ids(operation, mask, places))
        if test.name == "bitwise_not" and where:
            (test, tested), fill, kept = self._origin(_ids(test, "self", tested)), kept, fill
        other = test.arguments.get("other")
        silent = test.name == "isinf" or (test.name == "eq" and other == np.inf)
        value, ids = _number(operation.arguments[fill]), _ids(operation, kept, places)
        if not silent or value is None or (_ids(test, "self", tested) != ids).any():
            raise refusal(operation, _NOT_AFFINE)
        return self._ended(operation, ids, last_spike=value)

    def _horizon(self, operation: Operation, key: str, places: Ints) -> float | None:
        """The h of an argument that is `times.amin(…) + h`."""
        if not isinstance(operation.arguments.get(key), Traced):
            return None
        total, own = self._origin(_ids(operation, key, places))
        if total.name != "add" or (horizon := _number(total.arguments["other"])) is None:
            return None
        least, own = self._origin(_ids(total, "self", own))
        if least.name not in ("amin", "min") or (own != own[0]).any():
            return None
        self.earliest.append((operation, self.heard(reduced_ids(least)[own[0]], 0)))
        return horizon * total.arguments["alpha"]

    def _clamped(self, operation: Operation, places: Ints) -> Expression:
        given = operation.arguments
        low, high = {
            "relu": (0, None),
            "minimum": (None, given.get("other")),
            "maximum": (given.get("other"), None),
        }.get(operation.name) or map(given.get, _LIMITS[operation.name])
        if isinstance(low, Traced) or isinstance(high, Traced):
            raise refusal(operation, "whose limit depends on the data")
        ends = (-np.inf if low is None else low, np.inf if high is None else high)
        limits = np.array(
            [np.broadcast_to(floats(end), operation.shape).flat[places] for end in ends]
        )
        heard = self.heard(_ids(operation, "self", places), 0)
        source = Clamped(
            operation.name, places.shape, heard=heard, operation=operation, limits=limits
        )
        return Expression.of_neurons(self.block(source, 0))

    def _index_add(self, operation: Operation, places: Ints) -> Expression:
        """As in the fixed encoder of an `AffineSNN`."""
        given = operation.arguments
        if isinstance(given["self"], Traced) or isinstance(given["index"], Traced):
            raise refusal(operation)
        axis, index = given["dim"] % len(operation.shape), given["index"].numpy()
        targets = np.arange(np.prod(operation.shape)).reshape(operation.shape).take(index, axis)
        used = np.isin(targets, places)
        terms = self.pull(given["source"].ids[used]).expanded() * given["alpha"]
        sums = Expression.of_neurons(np.append(targets[used], places.max())).listed[:-1].T.tocsr()
        sums = sums[places]
        constant = floats(given["self"]).flat[places] + sums @ terms.constant
        return Expression(places.shape, constant, sums @ terms.listed)

    def _origin(self, ids: Ints) -> tuple[Operation, Ints]:
        (operation, places, _), *others = self.origins(ids)
        return (Operation("cat", (), {}), places) if others else (operation, places)


def _ids(operation: Operation, key: str, places: Ints) -> Ints:
    if not isinstance(value := operation.arguments[key], Traced):
        raise refusal(operation, _NOT_AFFINE)
    return np.broadcast_to(value.ids, operation.shape).flat[places]


def _number(value: Any) -> float | None:
    """Of an argument that is the same everywhere."""
    found = np.empty(0) if isinstance(value, Traced) else np.unique(floats(value))
    return float(found[0]) if len(found) == 1 else None
