"""The host's share of a spike-train network: the levels that no chip runs, and the readout.

A runner's `simulate` is as `host.main_in_steps` describes it.
"""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import host
import leaky
import numpy as np
from host import N_INPUTS, N_NEURONS, p
from portable.errors import InputError  # type: ignore[import-not-found]
from portable.rows import checked, with_steps  # type: ignore[import-not-found]

_ALL = slice(None)
_READOUTS: dict[str, Callable[..., Any]] = {
    "count": np.sum,
    "mean": np.mean,
    "max": np.max,
    "last": lambda values, axis: values.take(-1, axis),
    "steps": lambda values, axis: values,
}


def read_samples(path: Path, target: str | None, layout: str | None) -> tuple[Any, Any, Any]:
    """Each sample's number, the samples as [sample, step, input], and the warnings on the file."""
    if path.suffix.lower() != ".npy":
        axes = "samples, inputs" if p.constant_steps else "samples, steps, inputs"
        raise InputError(f"{path} is not an .npy file; give one of [{axes}].")
    x = host.read_array(path).x
    shape = with_steps(str(path), x.shape, tuple(p.input_shape.tolist()), int(p.constant_steps))
    for number, sample in enumerate(x):
        checked(str(path), sample[None].astype(float), [number], "feature", False)
        if not p.first_level and (sample.min() < 0 or (sample % 1).any() or sample.max() >= 2**31):
            raise InputError(
                f"{path}: sample {number} has values that are no counts of spikes, but the "
                "deployment was calibrated on spikes. Map it on samples like these."
            )
    frames, warnings = host.laid_out(x.reshape(-1, p.features), shape[2:], layout)
    if shape[0] == p.window != shape[1] and not p.constant_steps:
        warnings += (
            f"{path} was read as {shape[0]:,} samples of {shape[1]:,} steps, but calibration had "
            f"{shape[0]:,} steps. If its steps come first, save x.swapaxes(0, 1).",
        )
    shown = (len(x), int(p.constant_steps or shape[1]), int(p.features))
    return np.arange(len(x)), np.broadcast_to(frames.reshape(*shape[:2], -1), shown), warnings


def run_levels(activity: Any, levels: range) -> None:
    """Fill in those levels of the model's [sample, step, neuron] activity."""
    count, steps, _ = activity.shape
    running = [_at_rest(level, count) for level in levels]
    for step in range(steps):
        for level in running:
            if step % (p.constant_steps or steps) == 0:
                level.held = _heard(level, level.constant, activity, step)
            heard = (level.held + _heard(level, level.changing, activity, step)).reshape(count, -1)
            state = leaky.integrate(level.terms, _ALL, level.state, heard, step)
            output, _, level.state = leaky.fire(level.terms, _ALL, state, level.rule)
            activity[:, step, level.neurons] = output


def _heard(level: SimpleNamespace, synapses: Any, activity: Any, step: int) -> Any:
    """Each neuron's input in each sample, through some of the level's synapses."""
    sources, targets, weights, delays = synapses
    sent = activity[:, np.maximum(step - delays, 0), sources]
    if level.max_pool and len(sources):
        return np.maximum.reduceat(sent.ravel(), np.flatnonzero(np.diff(targets, prepend=-1)))
    terms = sent * (weights * (delays <= step))
    return np.bincount(targets, terms.ravel(), level.state.current.size)


def _at_rest(index: int, count: int) -> SimpleNamespace:
    """A level's parameters, and its state for `count` samples side by side."""
    prefix = f"host{index}_"
    own = {key.removeprefix(prefix): v for key, v in vars(p).items() if key.startswith(prefix)}
    level = SimpleNamespace(**own, neurons=slice(*p.model_ends[index : index + 2]))
    level.terms = leaky.Terms(*(own[key] for key in leaky.Terms._fields))
    level.rule = leaky.Firing(*(own[key] for key in leaky.Firing._fields))
    nothing = np.zeros((count, len(level.start)))
    level.state = leaky.State(current=nothing, potential=nothing + level.start, owed=nothing)
    targets = np.arange(count)[:, None] * len(level.start) + level.targets
    constant = (level.sources < p.constant_neurons) & (level.delays == 0)
    constant &= constant.all() or not level.max_pool  # a maximum is no sum of parts
    level.constant, level.changing = (
        (level.sources[some], targets[:, some].ravel(), level.weights[some], level.delays[some])
        for some in (constant, ~constant)
    )
    return level


def answers(simulate: Callable[..., Any], x: Any) -> tuple[Any, Any, Any]:
    """The outputs, the chip's spikes as rows of (sample, step, neuron, count), and overflows."""
    count, steps, _ = x.shape
    runs = x.reshape(1, count * steps, -1) if p.carry_over else x
    length, lags = runs.shape[1], p.lags[N_INPUTS:].astype(int)
    activity = np.zeros((len(runs), length, p.model_ends[-1]))
    activity[:, :, : p.features] = runs
    run_levels(activity, range(p.first_level))
    first = p.model_ends[p.first_level]
    senders = slice(first - N_INPUTS + p.references, first)
    spiking = np.append(np.ones(p.features, bool), p.model_spiking)[senders]
    sent = (activity[:, :, senders] * spiking).astype(np.int32)
    sent = np.pad(sent, ((0, 0), (0, 0), (0, p.references)))
    sent[:, 0, N_INPUTS - p.references :] = 1  # the spike with which biases start in time
    fired, overflows = simulate(sent, length + int(lags.max()))
    for lag in np.unique(lags):
        activity[:, :, first + np.flatnonzero(lags == lag)] = fired[
            :, lag : lag + length, lags == lag
        ]
    run_levels(activity, range(p.stop_level, len(p.model_ends) - 1))
    read = activity[:, :, p.model_outputs]
    read = np.where(p.read_late, np.pad(read, ((0, 0), (1, 0), (0, 0)))[:, :-1], read)
    outputs = (
        _READOUTS[p.readout](read.reshape(count, steps, -1), axis=1) @ p.decoder_weight.T
        + p.decoder_bias
    )
    sample, step, neuron = places = np.nonzero(fired)
    if p.carry_over:
        sample = ((step - lags[neuron]) // steps).clip(0, count - 1)
        step = step - sample * steps
    return outputs, np.column_stack([sample, step, N_INPUTS + neuron, fired[places]]), overflows


def run(simulate: Callable[..., Any], copies: int, numbers: Any, x: Any, checks: Any) -> Any:
    fitting = min(copies, host.VALUES_AT_ONCE // (x.shape[1] * p.model_ends[-1]))
    size, parts = len(x) if p.carry_over else max(fitting, 1), []
    for part in np.array_split(np.arange(len(x)), -(-len(x) // size)):
        outputs, spikes, overflows = answers(simulate, x[part])
        counts = np.zeros((len(part), N_NEURONS), np.int64)
        np.add.at(counts, (spikes[:, 0], spikes[:, 2] - N_INPUTS), spikes[:, 3])
        checks.add_samples(numbers[part], x[part].mean(axis=1, dtype=float))
        checks.add_spikes(numbers[part], None, counts, overflows)
        checks.add_outputs(numbers[part], outputs)
        spikes[:, 0] += part[0]
        parts.append((outputs, counts, spikes))
        print(f"Simulated {part[-1] + 1} of {len(x)}", flush=True)
    found = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("outputs", "counts", "spikes"), found, strict=True))


def main(simulate: Callable[..., Any], copies: int, **choices: list[str]) -> None:
    host.main(simulate, copies, (read_samples, run), **choices)
