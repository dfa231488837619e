"""Spike times as a differentiable torch function."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from snn_base.compiled import in_threads
from snn_base.values import Floats, NetworkError
from snn_models.affine import spike_times as loops

# The pure-torch path holds a few [sample, neuron, source] tensors of this many entries.
PORTABLE_ENTRIES = 1 << 22
# Below this many synaptic events, starting a thread costs more than it saves.
_EVENTS_PER_TASK = 1 << 23


# The reader of modules sees each call as one operation.
@torch.overrides.wrap_torch_function(lambda times, *_, **__: (times,))
def spike_times(
    times: Tensor,
    weight: Tensor,
    delay: Tensor | None = None,
    *,
    threshold: Tensor | None = None,
    compiled: bool | None = None,
) -> Tensor:
    """[..., out] spike times from [..., in] input times, with [out, in] weights and delays.

    A weight of 0 is no synapse. `threshold` is 1, or positive and shaped like the result. All
    gradients are exact. `compiled` chooses the Numba loops (the default on the CPU) or plain
    torch operations (the default elsewhere).
    """
    _check(times, weight, delay)
    if compiled is None:
        compiled = times.device.type == "cpu"
    function = _Compiled if compiled else _Portable
    shape = (*times.shape[:-1], len(weight))
    if threshold is not None:
        if not (threshold > 0).all():
            raise NetworkError(f"Thresholds must be positive; one is {threshold.min().item():g}.")
        threshold = threshold.expand(shape).reshape(-1, len(weight))
    return function.apply(times.reshape(-1, times.shape[-1]), weight, delay, threshold).reshape(
        shape
    )


def _check(times: Tensor, weight: Tensor, delay: Tensor | None) -> None:
    shapes = [tuple(tensor.shape) for tensor in (times, weight, delay) if tensor is not None]
    if weight.ndim != 2 or shapes[0][-1:] != shapes[1][1:] or shapes[-1] not in shapes[1:2]:
        raise NetworkError(
            f"Times, weight and delay have shapes {shapes}; they must be [..., in] and [out, in]."
        )
    if not times.is_floating_point():
        raise NetworkError(f"Times have type {times.dtype}; convert them with .float().")
    if not times.isfinite().all():
        raise NetworkError("An input time is NaN or infinite; every time must be finite.")
    total = weight.detach().sum(dim=1)
    if not (weight.min() >= 0 and total.min() > 0 and total.isfinite().all()):
        raise NetworkError(
            "Weights must be finite and at least 0, with a positive one for each neuron; "
            f"they range from {weight.min().item():g} to {weight.max().item():g}."
        )
    if delay is not None and not (delay.min() >= 0 and delay.max().isfinite()):
        raise NetworkError(f"Delays must be finite and at least 0; one is {delay.min().item():g}.")


def _doubles(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().to("cpu", torch.float64).numpy())


class _Compiled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, times: Tensor, weight: Tensor, delay: Tensor | None, threshold: Tensor | None
    ) -> Tensor:
        ctx.save_for_backward(times, weight, delay)
        inputs = _doubles(times)
        n_out, n_in = weight.shape
        ctx.spikes, ctx.slopes = np.empty((2, len(inputs), n_out))
        ctx.matrix = _doubles(weight.T)
        ctx.grain = max(1, _EVENTS_PER_TASK // weight.numel())
        if delay is not None:
            starts, sources = np.arange(n_out + 1) * n_in, np.tile(np.arange(n_in), n_out)
            synapses = (starts, sources, _doubles(weight).ravel(), _doubles(delay).ravel())

        def work(part: slice) -> None:
            thresholds = None if threshold is None else _doubles(threshold[part])
            if delay is None:
                found = loops.dense_times(inputs[part], ctx.matrix, thresholds)
            else:
                found = loops.sparse_times(inputs[part], *synapses, thresholds)
            ctx.spikes[part], ctx.slopes[part] = found

        in_threads(work, len(inputs), ctx.grain)
        return torch.from_numpy(ctx.spikes.copy()).to(times)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        times, weight, delay = ctx.saved_tensors
        inputs, pull = _doubles(times), _doubles(grad) / ctx.slopes
        delays = None if delay is None else _doubles(delay.T)
        for_times = np.empty(inputs.shape)
        for_matrix, for_delays = np.empty((2, *ctx.matrix.shape))

        # Split by source: each task then owns its part of all three gradients.
        def work(part: slice) -> None:
            sent = np.ascontiguousarray(inputs[:, part])
            own_delays = None if delays is None else delays[part]
            found = loops.gradients(sent, ctx.matrix[part], own_delays, ctx.spikes, pull)
            for_times[:, part], for_matrix[part] = found[:2]
            if delays is not None:
                for_delays[part] = found[2]

        in_threads(work, len(ctx.matrix), max(1, 2 * _EVENTS_PER_TASK // max(1, grad.numel())))
        return (
            torch.from_numpy(for_times).to(times),
            torch.from_numpy(for_matrix).T.to(weight),
            None if delay is None else torch.from_numpy(for_delays).T.to(delay),
            torch.from_numpy(pull).to(grad) if ctx.needs_input_grad[3] else None,
        )


def _tiles(samples: int, weight: Tensor) -> list[tuple[slice, slice]]:
    """(samples, neurons) pieces whose synaptic events fit in `PORTABLE_ENTRIES`."""
    n_out, n_in = weight.shape
    neurons = min(n_out, max(1, PORTABLE_ENTRIES // n_in))
    rows = max(1, PORTABLE_ENTRIES // (neurons * n_in))
    return [
        (slice(row, row + rows), slice(neuron, neuron + neurons))
        for row in range(0, samples, rows)
        for neuron in range(0, n_out, neurons)
    ]


def _arrivals(times: Tensor, delay: Tensor | None, rows: slice, neurons: slice) -> Tensor:
    sent = times[rows, None, :]
    return sent if delay is None else sent + delay[neurons]


def _newton(arrivals: Tensor, weight: Tensor, threshold: Tensor | float) -> tuple[Tensor, Tensor]:
    """Newton's method from above, on all neurons at once; returns times and slopes."""
    slopes = weight.sum(dim=1).expand(len(arrivals), -1)
    spikes = (threshold + (weight * arrivals).sum(dim=2)) / slopes
    while True:
        causal = weight * (arrivals < spikes[..., None])
        slope = causal.sum(dim=2)
        estimate = (threshold + (causal * arrivals).sum(dim=2)) / slope
        slopes = torch.where(estimate <= spikes, slope, slopes)
        if not (estimate < spikes).any():
            return spikes, slopes
        spikes = torch.minimum(spikes, estimate)


class _Portable(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, times: Tensor, weight: Tensor, delay: Tensor | None, threshold: Tensor | None
    ) -> Tensor:
        earliest = times.amin(dim=1, keepdim=True)
        # Half precision cannot tell which inputs are causal.
        sent = (times - earliest).to(torch.promote_types(times.dtype, torch.float32))
        spikes, slopes = (sent.new_empty(len(sent), len(weight)) for _ in range(2))
        for tile in _tiles(len(sent), weight):
            neurons = weight[tile[1]].to(sent), 1.0 if threshold is None else threshold[tile]
            spikes[tile], slopes[tile] = _newton(_arrivals(sent, delay, *tile), *neurons)
        ctx.save_for_backward(sent, weight, delay, spikes, slopes)
        return (spikes + earliest).to(times)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        sent, weight, delay, spikes, slopes = ctx.saved_tensors
        for_times, for_weight = torch.zeros_like(sent), torch.zeros_like(weight)
        for_delay = None if delay is None else torch.zeros_like(delay)
        pull = grad / slopes
        for rows, neurons in _tiles(len(sent), weight):
            lead = _arrivals(sent, delay, rows, neurons) - spikes[rows, neurons, None]
            share = pull[rows, neurons, None] * (lead < 0)
            for_weight[neurons] += (share * lead).sum(dim=0)
            share *= weight[neurons]
            for_times[rows] += share.sum(dim=1)
            if for_delay is not None:
                for_delay[neurons] += share.sum(dim=0)
        return for_times.to(grad), for_weight, for_delay, pull if ctx.needs_input_grad[3] else None
