"""One forward pass of a copy of the module, with each call of a spike-time function in it."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from snn_base.values import Floats, Ints
from snn_models.affine.signed import signed_spike_times
from snn_models.affine.torch_function import spike_times
from spikeport.readers.modules.calls import WrongCallError
from spikeport.readers.modules.neurons.base import floats
from spikeport.readers.modules.operations import NotModelledError
from spikeport.readers.modules.running import Layer, Run


@dataclass(eq=False)
class Firing:
    """One call. A sample may have several rows in it, which then share the weights."""

    name: str
    times: Floats  # [sample, neuron]
    heard: Ints  # the [row, input] ids of the last sample
    weight: Floats  # [row, neuron, input], for a threshold of 1
    delay: Floats

    @property
    def signed(self) -> bool:
        return bool((self.weight < 0).any())


@dataclass(eq=False)
class TimesRun(Run):
    firings: list[Firing] = field(default_factory=list)
    fired: bool = False  # also if that call then failed

    def of(self, original: Any, origin: str, kept: int = 0) -> "TimesRun":
        with _Watching(self):
            super().of(original, origin, kept)
        return self

    def _find_layers(self, modules: list[Layer]) -> None:
        """There are no steps to count."""

    def fire(self, function: Any, given: dict[str, Any]) -> Any:
        recording, self.fired = self.recording, True
        if recording is None:
            return function(**given)
        name = self._unused(recording.scope or function.__name__)
        with self._paused():
            result = function(**given)
            if result.ndim < 2 or len(result) % len(self.x):
                raise WrongCallError(f"{name!r} did not get a row for each of the samples")
            for key in ("weight", "delay", "threshold"):
                if recording.varying(given.get(key)):
                    raise NotModelledError(f"a {key} of {name!r} that changes with the data")
            weight = floats(given["weight"])
            shape = (len(self.x), -1, len(weight))
            delay, threshold = given.get("delay"), given.get("threshold")
            thresholds = np.broadcast_to(
                floats(1 if threshold is None else threshold), result.shape
            )
            weight = weight / thresholds.reshape(shape)[-1, :, :, None]
            firing = Firing(
                name=name,
                times=floats(result).reshape(len(self.x), -1),
                heard=recording.traced(given["times"]).ids.reshape(*shape[:2], weight.shape[2])[-1],
                weight=weight,
                delay=np.broadcast_to(floats(0 if delay is None else delay), weight.shape),
            )
            self.firings.append(firing)
            recording.mark(result, "neurons", {"firing": firing}, len(self.firings))
        return result

    def _unused(self, name: str) -> str:
        uses = sum(firing.name.partition("#")[0] == name for firing in self.firings)
        return f"{name}#{uses + 1}" if uses else name


class _Watching(torch.overrides.TorchFunctionMode):
    def __init__(self, run: TimesRun) -> None:
        super().__init__()
        self.run = run

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is spike_times or func is signed_spike_times:
            return self.run.fire(func, inspect.signature(func).bind(*args, **kwargs).arguments)
        if func is torch.isfinite or func is torch.Tensor.isfinite:  # or it arrives in four pieces
            return ~args[0].isinf()
        return func(*args, **kwargs)
