"""What the module returns, as something that each step gives and a way to sum it up."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from snn_base.head import Head, Step
from snn_base.values import Floats, Ints
from spikeport.readers.linear.expression import Expression
from spikeport.readers.modules.calls import MixingError
from spikeport.readers.modules.operations import NotModelledError, reduced_ids, refusal
from spikeport.readers.modules.pullback import Heard, Pullback, is_direct

View = Callable[[Any, int, int], Any]  # of a result with so many steps and samples
_SOFTMAXES, _SQUASHES = ("softmax", "log_softmax"), ("sigmoid", "tanh")


@dataclass(frozen=True)
class Readout:
    """The outputs are head(`kind` over the steps of `each_step`, plus `offset`)."""

    kind: str
    each_step: Heard
    offset: Floats
    head: Head
    place: int  # among the returned tensors
    view: View  # as [step, sample, output], with one step if the module sums them up itself


def _whole(values: Any, steps: int, samples: int) -> Any:
    return values[None] if values.shape[:1] == (samples,) else None


def _by_steps(order: tuple[int, int]) -> View:
    def view(values: Any, steps: int, samples: int) -> Any:
        moved = np.moveaxis(values, order, (0, 1)) if values.ndim > 1 else values
        return moved if moved.shape[:2] == (steps, samples) else None

    return view


def _folded(samples_first: bool) -> View:
    def view(values: Any, steps: int, samples: int) -> Any:
        if values.shape[:1] != (steps * samples,):
            return None
        if samples_first:
            return values.reshape(samples, steps, -1).swapaxes(0, 1)
        return values.reshape(steps, samples, -1)

    return view


_VIEWS = (*map(_by_steps, [(0, 1), (1, 0), (-1, 0)]), _folded(True), _folded(False), _whole)


def readout_of(back: Pullback) -> Readout:
    """Of the first returned tensor that depends on the last layer, or on weights after it."""
    run, recording = back.run, back.run.recording
    assert recording is not None
    depths = [_depth(back, recording.latest(tensor)) for tensor in run.returned]
    if max(depths, default=-1) < 0:
        raise NotModelledError("no returned tensor that depends on its neurons")
    ids = recording.traced(run.returned[place := depths.index(max(depths))]).ids
    for view in _VIEWS:
        if (viewed := view(ids, run.steps, len(run.x))) is not None:
            with suppress(MixingError):
                own = viewed[:, back.sample].reshape(len(viewed), -1)
                return Readout(*_read(back, own, view is _whole), place, view)
    raise MixingError(f"its result of shape {list(ids.shape)} has no row for each sample")


def _depth(back: Pullback, latest: float) -> float:
    calls = ((k, call) for k, layer in enumerate(back.run.layers) for call in layer.calls)
    return next((k + latest % 1 for k, call in calls if call.number == latest // 1), -1)


def _read(back: Pullback, ids: Ints, summed_up: bool) -> tuple[str, Heard, Floats, Head]:
    """From the [step, output] ids of one sample."""
    last, zeros = back.run.steps - 1, np.zeros(ids.shape[1])
    head, final = without_head(back, ids[-1])
    if not summed_up:
        back.heard(without_head(back, ids[0])[1], 0)  # a wrong view mixes steps or samples here
        return "steps", back.heard(final, last), zeros, head
    (operation, places, _), *others = back.origins(final)
    if not others and operation.name in ("max", "amax") and "dim" in operation.arguments:
        if (compared := reduced_ids(operation)[places]).shape[1] != back.run.steps:
            raise refusal(operation, "which is no maximum over the steps")
        return "max", back.heard(compared[:, -1], last), zeros, head
    return *_over_steps(back, back.heard(final, last)), head


def without_head(back: Pullback, ids: Ints) -> tuple[Head, Ints]:
    (operation, places, _), *others = back.origins(ids)
    if others or operation.name not in (*_SOFTMAXES, *_SQUASHES):
        return Head(), ids
    before = operation.arguments["self"].ids.flat[places]
    if operation.name in _SQUASHES:
        return Head((Step(operation.name, [list(range(len(ids)))]),)), before
    if operation.shape[operation.arguments["dim"]] != len(ids):
        raise refusal(operation, "which is not taken over the outputs of one sample")
    return Head.of_softmax(operation.name, len(ids)), before


def _over_steps(back: Pullback, total: Heard) -> tuple[str, Heard, Floats]:
    """The weights of the steps say whether it is the last one, or a sum or mean of all."""
    values, steps = total.values.expanded(), back.run.steps
    sources = list(dict.fromkeys(source for source, _ in total.blocks))
    taps = [np.concatenate([back.block(one, lag) for one in sources]) for lag in range(steps)]
    listed = values.listed.tocsc()
    listed.resize(listed.shape[0], back.n_taps)
    first, *earlier = (listed[:, own] for own in taps)
    newest = sparse.csr_array(first.tocsr())
    newest = sparse.csr_array((newest.data, taps[0][newest.indices], newest.indptr), listed.shape)
    each = Expression(values.shape, np.zeros_like(values.constant), newest)
    heard = replace(total, values=each, blocks=tuple((source, 0) for source in sources), path=[])
    if not any(weights.nnz for weights in earlier):
        return "last", heard, values.constant
    if any(abs(weights - first).max() > 1e-9 * abs(first).max() for weights in earlier):
        raise NotModelledError(
            "a result that weighs its steps unequally; return every step, the last, or their "
            "sum, mean or maximum"
        )
    if is_direct(mean := replace(heard, values=each * steps)):
        return "mean", mean, values.constant
    return "count", heard, values.constant


def for_any_length(one: Readout, steps: int, other: Readout, other_steps: int) -> Readout:
    """A sum and a mean, and a bias inside or outside them, differ only at another length."""
    each, weight, other_weight = one.each_step, _weight(one), _weight(other)
    if math.isclose(weight * steps, other_weight * other_steps, rel_tol=1e-6):
        return replace(one, kind="mean", each_step=replace(each, values=each.values * steps))
    bias = (one.offset - other.offset) / (steps - other_steps)
    if np.allclose(one.offset, other.offset, 1e-12, 0):
        return one
    values = each.values + Expression.of_constant(bias)
    return replace(one, each_step=replace(each, values=values), offset=one.offset - steps * bias)


def _weight(readout: Readout) -> float:
    return float(abs(readout.each_step.values.listed).sum())
