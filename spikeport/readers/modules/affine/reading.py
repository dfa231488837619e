"""A module of spiking layers and a few samples, as an affine network that was checked on them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.values import Floats
from snn_models import Network
from spikeport.errors import InputError, first_line
from spikeport.readers.modules.affine.levels import Levels
from spikeport.readers.modules.affine.pullback import TimesPullback
from spikeport.readers.modules.affine.running import TimesRun
from spikeport.readers.modules.calls import ONCE, MixingError, Style, WrongCallError, styles
from spikeport.readers.modules.check import BRANCHES, DiffersError, refusing
from spikeport.readers.modules.neurons.base import floats
from spikeport.readers.modules.pullback import is_direct
from spikeport.readers.modules.readout import without_head
from spikeport.readers.modules.recording import Recording

_ROUNDING = 2e-5  # what single precision may do, as a share of the largest term of a sum
_CAUSES = "add noise, take numbers out of torch, or act differently from sample to sample"
_TIMES = (
    "{} returns spike times, and a label is the place of the largest output. If the earliest "
    "spike is to win, return the negative times."
)


def from_affine_module(module: Any, samples: Floats | None, origin: str) -> Network | None:
    """`None` if it computes no spike times. Only copies of the module are run."""
    kinds = (kind for part in module.modules() for kind in type(part).__mro__)
    known = any(kind.__module__ == "spikeport.training.module" for kind in kinds)
    if samples is None or not len(samples):
        if not known:
            return None
        raise InputError(
            f"{origin} has spiking layers, and is read by running it on its data. Give it to "
            "validate or map with that data, or open it with spikeport.load(module, example=x)."
        )
    faults = []
    for style in (one for one in styles(module, samples.shape[1:]) if one.how == ONCE):
        probe = TimesRun(style, _batch(samples, style, 0))
        try:
            probe.of(module, origin)
        except MemoryError:
            raise
        except Exception as error:
            known |= probe.fired
            faults.append(f"it raised {type(error).__name__} ({first_line(error)})")
        else:
            with refusing(origin, _CAUSES):
                return _read(module, samples, style, origin) if probe.fired else None
    if not known:
        return None
    raise InputError(
        f"{origin} cannot be read: given samples of shape {list(samples.shape[1:])}, {faults[0]}. "
        "Its forward must take one batch of the data as its only argument."
    )


def _batch(samples: Floats, style: Style, first: int) -> Floats:
    """From `first` on. The samples repeat if they are too few."""
    return samples[(first + np.arange(style.batch)) % len(samples)].reshape(style.batch, 1, -1)


def _runs(module: Any, samples: Floats, style: Style, origin: str) -> Iterator[TimesRun]:
    for first in range(0, len(samples), style.batch):
        yield TimesRun(style, _batch(samples, style, first), Recording()).of(module, origin)


def _read(module: Any, samples: Floats, style: Style, origin: str) -> Network:
    runs = list(_runs(module, samples, style, origin))
    back = TimesPullback(run := runs[0])
    assert run.recording is not None
    place = _output_place(back)
    ids = run.recording.traced(run.returned[place]).ids
    head, ids = without_head(back, ids.reshape(style.batch, -1)[-1])
    levels = Levels(back, run.firings, result := back.heard(ids, 0))
    network = replace(levels.network(), head=head)
    for one in runs:
        _check(network, levels, one, place)
    warnings = [BRANCHES.format(origin)] if run.recording.branches else []
    if is_direct(result) and len(ids) > 1:
        warnings.append(_TIMES.format(origin))
    several = len(run.returned) > 1
    which = f", with tensor {place + 1} of its result as the output" if several else ""
    checked = (
        f"{origin} was read in evaluation mode{which}. Every layer's spike times and the outputs "
        f"equal its own forward pass on {len(samples)} sample(s)."
    )
    return replace(network, warnings=tuple(warnings), checked=checked)


def _output_place(back: TimesPullback) -> int:
    """Of the returned tensor that comes last. Plain spike times yield to what is made of them."""
    run, recording = back.run, back.run.recording
    ranks: dict[bytes, tuple[tuple[float, bool], int]] = {}
    assert recording is not None
    for place, tensor in enumerate(run.returned):
        per_sample = tensor.shape[:1] == (len(run.x),) and tensor.is_floating_point()
        if per_sample and (latest := recording.latest(tensor)) >= 1:
            ids = recording.traced(tensor).ids.ravel()
            derived = any(operation.name != "neurons" for operation, _, _ in back.origins(ids))
            ranks.setdefault(ids.tobytes(), ((latest, derived), place))
    if not ranks:
        raise MixingError("it returns no values for each sample that depend on its spike times")
    last = max(rank for rank, _ in ranks.values())
    first, *others = (place for rank, place in ranks.values() if rank == last)
    if others:
        raise WrongCallError(
            f"tensors {first + 1} and {others[0] + 1} of its result could both be the output. "
            "Wrap it in a module that returns only one"
        )
    return first


def _check(network: Network, levels: Levels, run: TimesRun, place: int) -> None:
    x, theirs = run.x[:, 0], {firing.name: firing.times for firing in run.firings}
    times = replace(network, horizon=None).spike_times(x)
    values = np.hstack([x, times[:, network.n_inputs :]])
    reach = np.abs(times[np.isfinite(times)]).max()
    for firing, own in levels.times.items():
        ours = (own.listed @ values.T).T + own.constant
        slack = _ROUNDING * (reach * abs(own.listed).sum(axis=1) + abs(own.constant))
        if not _alike(ours, theirs.get(firing.name), slack):
            raise DiffersError(f"the spike times of its layer {firing.name!r} differ from ours")
    # Without a time for silence, such a sample has no outputs to compare.
    ended = network.horizon or network.last_spike is not None
    kept = np.isfinite(times[:, network.outputs]).all(axis=1) | bool(ended)
    outputs = floats(run.returned[place]).reshape(len(x), -1)[kept]
    slack = _ROUNDING * (network.decoder.reach(reach) + abs(network.decoder.bias)).max()
    if kept.any() and not _alike(network(x[kept]), outputs, slack):
        raise DiffersError("its layers equal ours, but the result that it returns differs")


def _alike(ours: Floats, theirs: Floats | None, slack: Any) -> bool:
    if theirs is None or theirs.shape != ours.shape:
        return False
    return bool(np.isclose(ours, theirs, _ROUNDING, slack).all())
