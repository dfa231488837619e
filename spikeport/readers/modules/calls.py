"""The ways in which a module may want its data, and its batch sizes."""

import inspect
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

FOLDED, FOLDED_BY_STEP = "as [samples × steps, …]", "as [steps × samples, …]"
_WHOLE: dict[str, Callable[[Any], Any]] = {
    "as [samples, steps, …]": lambda x: x,
    "as [steps, samples, …]": lambda x: x.transpose(0, 1),
    FOLDED: lambda x: x.flatten(0, 1),
    FOLDED_BY_STEP: lambda x: x.transpose(0, 1).flatten(0, 1),
    "as [samples, …, steps]": lambda x: x.movedim(1, -1),
}
WITH_STATE, STEPWISE, ONCE = "step by step with its state", "step by step", "once for each sample"
_WITH_STEPS = "once for each sample, with the number of steps"
_BATCH = 3


class WrongCallError(Exception):
    """The module ran, but did not take the data as it was meant."""


class MixingError(WrongCallError):
    """Its neurons saw the right steps and samples, but these did not stay apart."""


@dataclass(frozen=True)
class Style:
    how: str
    shape: tuple[int, ...]  # of one sample in one step, as the module gets it
    batch: int
    constant: bool  # whether the data has no steps

    def __str__(self) -> str:
        return f"{self.how}, with inputs of shape {list(self.shape)}"

    def call(self, module: Any, x: Any) -> Any:
        """`x` is [sample, step, *shape]. What single steps return comes back as a `Steps`."""
        if self.how == ONCE:
            return module(x[:, 0])
        if self.how == _WITH_STEPS:
            return module(x[:, 0], x.shape[1])
        if self.how in _WHOLE:
            return module(_WHOLE[self.how](x).contiguous())
        places = _state_parameters(module) if self.how == WITH_STATE else []
        state: Any = [None for place in places if place.default is place.empty]
        results = Steps()
        for step in x.unbind(1):
            results.append(result := module(step.contiguous(), *state))
            if places:
                if not isinstance(result, tuple | list) or len(result) < 2:
                    raise TypeError("it returns no state")
                rest = result[1:]
                together = len(places) == 1 < len(rest)
                state = [rest] if together else rest[0] if len(rest) == 1 < len(places) else rest
        return results


class Steps(list[Any]):
    """The results of the calls for one step each."""


def styles(module: Any, data_shape: tuple[int, ...]) -> Iterator[Style]:
    """For samples of this shape. Their first axis is taken for steps, if the module agrees."""
    stepwise = [WITH_STATE, STEPWISE] if _state_parameters(module) else [STEPWISE]
    once = [ONCE, _WITH_STEPS] if _asks_for_steps(module) else [ONCE]
    readings = [(data_shape[1:], False)] if len(data_shape) > 1 and data_shape[0] > 1 else []
    for batch in _batches(module, data_shape[0]):
        for given, constant in [*readings, (data_shape, True)]:
            for shape in _shapes(given):
                for how in [*(once if constant else []), *_WHOLE, *stepwise]:
                    yield Style(how, shape, batch, constant)


def _shapes(given: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Training loops often flatten an image, or give it its one channel, before the call."""
    size, side = math.prod(given), math.isqrt(math.prod(given))
    shapes = [given, (size,)]
    if len(given) == 2:
        shapes.append((1, *given))
    if len(given) == 1 and side > 1 and side**2 == size:
        shapes.append((1, side, side))
    return list(dict.fromkeys(shapes))


def _batches(module: Any, steps: int) -> list[int]:
    """Our own size, which differs from the steps, and then any that the module's code fixes."""
    named: list[tuple[str, Any]] = []
    for part in torch.nn.Module.modules(module):
        named += vars(part).items()
        if inspect.isfunction(forward := inspect.unwrap(type(part).forward)):
            used = inspect.getclosurevars(forward)
            named += [*used.globals.items(), *used.nonlocals.items()]
    fixed = [n for name, n in named if "batch" in name.lower() and type(n) is int and n > 0]
    return list(dict.fromkeys([_BATCH + (steps == _BATCH), *fixed, 1]))


def _asks_for_steps(module: Any) -> bool:
    names = [one.name.lower() for one in _state_parameters(module)]
    return len(names) == 1 and re.search("step|time|length|^t$", names[0]) is not None


def _state_parameters(module: Any) -> list[inspect.Parameter]:
    """Those after the input that need a value, or that are `None` without one."""
    return [
        one
        for one in list(inspect.signature(module.forward).parameters.values())[1:]
        if one.kind is one.POSITIONAL_OR_KEYWORD
        and (one.default is None or one.default is one.empty)
    ]
