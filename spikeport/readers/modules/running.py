"""One forward pass of a copy of the module, with what each neuron took and gave in it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from snn_base.values import Floats
from spikeport.errors import InputError
from spikeport.readers.copies import copied
from spikeport.readers.modules.calls import ONCE, Steps, Style, WrongCallError
from spikeport.readers.modules.neurons.base import Adapter, NeuronError, adapter_for, clear
from spikeport.readers.modules.neurons.snntorch import standing_in
from spikeport.readers.modules.recording import Recording, SumPools, Traced


@dataclass(eq=False)
class Layer:
    """Neurons with a state of their own. One module is several layers if it is used so."""

    name: str
    adapter: Adapter
    calls: list["Call"]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.calls[0].shape[2:]

    def gave(self, kind: str) -> Floats | None:
        """[sample, step, neuron], if it shows this kind of output in every step."""
        if kind not in self.calls[0].values:
            return None
        values = torch.cat([call.values[kind] for call in self.calls]).transpose(0, 1)
        return values.reshape(*values.shape[:2], -1).numpy()


@dataclass(eq=False)
class Call:
    """Of a neuron module. Its layer and first step are known when the pass has ended."""

    number: int
    shape: tuple[int, ...]  # [step, sample, *neurons]
    heard: Traced | None
    values: dict[str, Any]  # of the samples that are kept, by the kind of output
    state: list[Traced]  # what else it was handed, or held, that depends on the data
    layer: Any = None
    first_step: int = 0


@dataclass(eq=False)
class Run:
    """`x` is [sample, step, input]. With a `recording`, every operation is noted there."""

    style: Style
    x: Floats
    recording: Recording | None = None
    steps: int = 0
    layers: list[Layer] = field(default_factory=list)
    returned: list[Any] = field(default_factory=list)  # tensors, with lists of steps stacked
    _calls: int = 0
    _inside: bool = False

    def of(self, original: Any, origin: str, kept: int = 0) -> "Run":
        """The layers' outputs are kept for the first `kept` samples."""
        dtype = _precision(original)
        module = copied(original, origin, dtype)
        clear(module)
        modules = self._watched(module, kept)
        x = torch.tensor(self.x, dtype=dtype).reshape(*self.x.shape[:2], *self.style.shape)
        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            stack.enter_context(torch.random.fork_rng([]))
            stack.enter_context(standing_in(module))
            if self.recording:
                self.recording.mark(x, "input", {}, 0)
                stack.enter_context(SumPools())
                stack.enter_context(self.recording)
            result = self.style.call(module, x)
            self._find_layers([one for one in modules if one.calls])
            self.returned = list(_tensors(result, self.steps))
        return self

    def _watched(self, root: Any, kept: int) -> list[Layer]:
        found = []
        for name, module in torch.nn.Module.named_modules(root):
            forward = module.forward
            if adapter := adapter_for(module):
                found.append(layer := Layer(name or type(module).__name__, adapter, []))
                forward = self._of_neurons(forward, layer, kept)
            vars(module)["forward"] = self._in_scope(forward, name)
        return found

    def _in_scope(self, forward: Any, name: str) -> Any:
        def scoped(*args: Any, **kwargs: Any) -> Any:
            if not (recording := self.recording):
                return forward(*args, **kwargs)
            outer, recording.scope = recording.scope, name
            result = forward(*args, **kwargs)
            recording.scope = outer
            return result

        scoped.__wrapped__ = getattr(forward, "__wrapped__", forward)  # type: ignore[attr-defined]
        return scoped

    def _of_neurons(self, forward: Any, layer: Layer, kept: int) -> Any:
        adapter, recording = layer.adapter, self.recording

        def watched(*args: Any, **kwargs: Any) -> Any:
            if self._inside:  # a part of another neuron module
                return forward(*args, **kwargs)
            heard = adapter.input(args, kwargs)
            with self._paused():
                ids = recording.traced(heard) if recording else None
                held = (args[1:], kwargs if args else (), adapter.module._buffers)
                state = recording.varying(held) if recording else []
                result = forward(*args, **kwargs)
                outputs = adapter.outputs(result)
                values = {kind: adapter.steps(one) for kind, one in outputs.items()}
                shape, self._calls = tuple(next(iter(values.values())).shape), self._calls + 1
                values = {kind: one[:, :kept].clone() for kind, one in values.items() if kept}
                layer.calls.append(call := Call(self._calls, shape, ids, values, state))
                if recording:
                    _mark(recording, call, outputs, adapter.last_potential(result))
            return result

        watched.__wrapped__ = forward  # type: ignore[attr-defined]
        return watched

    @contextmanager
    def _paused(self) -> Iterator[None]:
        recording: Any = self.recording or SimpleNamespace()
        self._inside = recording.paused = True
        yield
        self._inside = recording.paused = False

    def _find_layers(self, modules: list[Layer]) -> None:
        if not modules:
            raise WrongCallError("none of its neurons was run")
        totals = [sum(call.shape[0] for call in one.calls) for one in modules]
        self.steps = self.x.shape[1]
        if self.style.how == ONCE:
            self.steps = min(n // _period(one) for one, n in zip(modules, totals, strict=True))
        for one, total in zip(modules, totals, strict=True):
            uses, odd = divmod(total, self.steps)
            if odd or len(one.calls) % uses or (self.style.how == ONCE and self.steps == 1):
                raise WrongCallError(
                    f"{one.name!r} ran for {total} step(s), and the data has {self.x.shape[1]}"
                )
            for use in range(uses):
                name = f"{one.name}#{use + 1}" if uses > 1 else one.name
                self._add(Layer(name, one.adapter, one.calls[use::uses]))
        self.layers.sort(key=lambda layer: layer.calls[0].number)

    def _add(self, layer: Layer) -> None:
        if {call.shape[1:] for call in layer.calls} != {(len(self.x), *layer.shape)}:
            raise WrongCallError(f"{layer.name!r} did not get a row for each of the samples")
        starts = np.cumsum([0, *(call.shape[0] for call in layer.calls)])
        for call, start in zip(layer.calls, starts, strict=False):
            call.layer, call.first_step = layer, int(start)
        self.layers.append(layer)


def _period(module: Layer) -> int:
    """After how many calls its shapes repeat. It is at least so many layers."""
    shapes = [call.shape for call in module.calls]
    return next(n for n in range(1, len(shapes) + 1) if shapes == shapes[:n] * (len(shapes) // n))


def _precision(module: Any) -> torch.dtype:
    """Double if its weights are, since its forward may then cast spikes to that."""
    weights = {one.dtype for one in torch.nn.Module.parameters(module) if one.ndim > 1}
    return torch.double if weights == {torch.double} else torch.float32


def _mark(recording: Recording, call: Call, outputs: Mapping[str, Any], last: Any) -> None:
    if last is not None:
        recording.mark(last, "neurons", {"call": call, "kind": "potential", "last": 1}, call.number)
    for kind in sorted(outputs):  # spikes come last, in case one tensor has two names
        recording.mark(outputs[kind], "neurons", {"call": call, "kind": kind}, call.number)


def _tensors(result: Any, steps: int) -> Iterator[Any]:
    """In the order in which they were returned."""
    if isinstance(result, torch.Tensor):
        yield result
    elif isinstance(result, Mapping):
        yield from _tensors(tuple(result.values()), steps)
    elif isinstance(result, Steps) or (isinstance(result, list) and len(result) == steps > 2):
        for parts in zip(*(_tensors(one, -1) for one in result), strict=False):
            if len({part.shape for part in parts}) == 1:
                yield torch.stack(parts)
    elif isinstance(result, tuple | list):
        for part in result:
            yield from _tensors(part, steps)
    elif hasattr(result, "__dict__") and not callable(result):
        yield from (one for one in vars(result).values() if isinstance(one, torch.Tensor))


def has_neurons(module: Any, origin: str) -> bool:
    """Refuses a framework's neuron that we do not model, by the name of its layer."""
    found = False
    for name, part in torch.nn.Module.named_modules(module):
        with naming(origin, name):
            found |= adapter_for(part) is not None
    return found


@contextmanager
def naming(origin: str, layer: str) -> Iterator[None]:
    try:
        yield
    except NeuronError as error:
        raise InputError(f"{origin} cannot be read: in its layer {layer!r}, {error}") from None
