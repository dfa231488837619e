"""The host's share of the network: the encoder before the simulator, and the decoder after it.

Times count steps from a sample's earliest input. Neurons are numbered level by level, the input
neurons first. Samples run side by side, as copies of the network, or in a stream one after another.
"""

import argparse
import json
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import spike_times  # type: ignore[import-not-found]
from head import Head  # type: ignore[import-not-found]
from portable.checks import Checks, Expected  # type: ignore[import-not-found]
from portable.columns import Request, read_rows  # type: ignore[import-not-found]
from portable.errors import InputError, first_line  # type: ignore[import-not-found]
from portable.rows import Rows, check_features, checked  # type: ignore[import-not-found]
from portable.tables import TABLE_SUFFIXES  # type: ignore[import-not-found]

FOLDER = Path(__file__).parent
VALUES_AT_ONCE = 20_000_000
LAYOUTS = ("channels-first", "channels-last")
with np.load(FOLDER / "parameters.npz") as stored:
    p = SimpleNamespace(**{k: v if v.ndim else v.item() for k, v in stored.items()})
N_INPUTS = int((p.levels == 0).sum())
N_NEURONS = len(p.levels) - N_INPUTS
HEAD = Head.from_json(p.head)
RULE = HEAD.rule(HEAD.n_outputs(len(p.decoder_bias))) if p.task == "classify" else None
SAVES_SPIKES = getattr(p, "saves_spikes", False)  # as a recording, in a file beside the results


@cache
def coding() -> SimpleNamespace:
    """The parameters as `spike_times.py` takes them."""
    clock = SimpleNamespace(**json.loads(p.clock))
    last_spike = None if np.isnan(p.last_spike) else p.last_spike
    own = {"clock": clock, "last_spike": last_spike, "time_scale": p.steps / p.window}
    return SimpleNamespace(**vars(p) | own)


def encode(x: Any) -> tuple[Any, Any]:
    """Each sample's earliest input time, and its input spikes: `inf` if too late to send."""
    if p.encoder_weight.ndim == 2:
        times = x @ p.encoder_weight.T
    else:  # only its non-zero entries are listed
        times = np.zeros((len(x), len(p.encoder_bias)))
        np.add.at(times.T, p.encoder_rows, (x[:, p.encoder_columns] * p.encoder_weight).T)
    times += p.encoder_bias
    times[:, p.unused_inputs] = np.inf
    return spike_times.sent(coding(), times)


def decode(shift: Any, times: Any) -> Any:
    """The outputs, from the output neurons' times since the shift."""
    read = spike_times.decoder_inputs(coding(), shift, times)
    return HEAD(np.clip(read @ p.decoder_weight.T + p.decoder_bias, *p.clip))


def synapses(chosen: Any, copies: int) -> SimpleNamespace:
    """The chosen synapses in each copy. Inputs and spiking neurons are each numbered from 0."""
    sources, targets, copy = p.sources[chosen], p.targets[chosen], np.arange(copies)[:, None]
    pre = np.where(sources < N_INPUTS, copy * N_INPUTS, copy * N_NEURONS - N_INPUTS) + sources
    return SimpleNamespace(
        pre=pre.ravel(),
        post=(copy * N_NEURONS + targets - N_INPUTS).ravel(),
        weights=np.tile(p.weights[chosen], copies),
        delays=np.tile(p.delays[chosen], copies),
        levels_crossed=np.tile(p.levels[targets] - p.levels[sources], copies),
    )


def first_spikes(neurons: Any, steps: Any, copies: int, lag: float = 0.0) -> tuple[Any, Any]:
    """[copy, neuron] first spikes and counts, from a list in which each level is `lag` late."""
    steps = steps - lag * p.levels[N_INPUTS + neurons % N_NEURONS]
    neurons, steps = neurons[steps < p.duration], steps[steps < p.duration]
    first = np.full(copies * N_NEURONS, np.inf)
    np.minimum.at(first, neurons, steps)
    return first.reshape(copies, -1), np.bincount(neurons, minlength=len(first)).reshape(copies, -1)


def in_a_stream(sent: Any) -> tuple[Any, Any, int]:
    """The input neurons and the steps of all samples' spikes, a period apart, and the duration."""
    samples, neurons = np.nonzero(np.isfinite(sent))
    steps = sent[samples, neurons].astype(int) + samples * p.period
    return neurons, steps, int(p.duration) + (len(sent) - 1) * p.period


def by_turns(neurons: Any, steps: Any, count: int) -> tuple[Any, Any]:
    """[sample, neuron] first spikes and counts of a stream, whose levels each have their start."""
    samples = np.maximum(steps - p.turn_starts[neurons], 0) // p.period
    places, steps = samples * N_NEURONS + neurons, steps - samples * p.period
    return first_spikes(places[samples < count], steps[samples < count], count)


def read_array(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            x = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read as an .npy file ({first_line(error)}). Give one, or a table "
            f"whose name ends in {', '.join(TABLE_SUFFIXES)}."
        ) from None
    if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
        raise InputError(f"{path} has type {x.dtype} and shape {x.shape}; give real numbers.")
    return Rows(str(path), x[None] if x.shape == (p.features,) else x)


def laid_out(x: Any, shape: tuple[int, ...], layout: str | None) -> tuple[Any, tuple[str, ...]]:
    """[sample, feature] in the network's order, with a warning if the samples' shape hides it."""
    if layout:
        return x[:, p.layout_orders[LAYOUTS.index(layout)]], ()
    given, wanted = ([n for n in sizes if n != 1] for sizes in (shape, p.input_shape.tolist()))
    if len(given) > 1 and wanted and given != wanted:
        raise InputError(
            f"The samples have shape {shape}, but each needs {tuple(wanted)}. If only their "
            "channels lie elsewhere, say where with --layout."
        )
    guess = str(p.layout_guesses[int(len(given) > 1)])
    return x, (guess,) if guess else ()


def read_samples(
    path: Path, target: str | None = None, layout: str | None = None
) -> tuple[Any, Any, tuple[str, ...]]:
    """Each sample's number, the features as [sample, feature], and the warnings about the file."""
    request = Request(
        target,
        optional_target=True,
        features=p.features,
        columns=tuple(p.columns.tolist()),
        target_columns=tuple(p.target_columns.tolist()),
        spike_inputs=p.features if p.takes_spikes else None,
    )
    rows = read_rows(path, request) if path.suffix.lower() in TABLE_SUFFIXES else read_array(path)
    check_features(rows.name, rows.x.shape, p.features, rows.hint)
    places = np.arange(len(rows.x))
    x = checked(rows.name, rows.x.astype(np.float64), places, "feature", p.takes_spikes)
    x, guess = laid_out(x, rows.x.shape[1:], layout)
    return places if rows.numbers is None else rows.numbers, x, rows.warnings + guess


def predictions(outputs: Any) -> Any:
    """Each sample's class, by its name or else its number; in regression, the first output."""
    return RULE.predictions(outputs, p.class_names.tolist()) if RULE else outputs[..., 0]


def check_output(out: Path, inputs: list[Path]) -> None:
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is also an input, which would be lost; name another output.")
    if out.is_dir() or not os.access(out.parent, os.W_OK):
        raise InputError(f"{out} cannot be written; name a file in a folder that can be.")


def _columns(values: Any, chosen: Any) -> Any:
    return values[:, chosen]


def run(simulate: Callable[..., Any], copies: int, numbers: Any, x: Any, checks: Any) -> Any:
    """The output neurons' times, the outputs, and every neuron's spike count."""
    parts: list[tuple[Any, ...]] = []
    copies = len(x) if p.period else copies
    for part in np.array_split(np.arange(len(x)), -(-len(x) // max(copies, 1))):
        shift, sent = encode(x[part])
        fired, counts, *overflows = simulate(sent)
        times = spike_times.model_times(coding(), fired, p.lags[N_INPUTS:])
        read = times[:, p.outputs - N_INPUTS]
        outputs = decode(shift, read)
        checks.add_samples(numbers[part], x[part])
        times_of = partial(_columns, times / p.window)
        checks.add_spikes(numbers[part], times_of, counts, *overflows)
        checks.add_outputs(numbers[part], outputs)
        parts.append((read + shift[:, None], outputs, counts))
        if SAVES_SPIKES:
            sample, neuron = places = np.nonzero(counts)
            listed = (part[sample], fired[places], N_INPUTS + neuron, counts[places])
            parts[-1] += (
                np.column_stack(listed).astype(float if hasattr(p, "tau_mem") else np.int32),
            )
        print(f"Simulated {part[-1] + 1} of {len(x)}", flush=True)
    found = map(np.concatenate, zip(*parts, strict=True))
    return dict(zip(("times", "outputs", "counts", "spikes"), found, strict=False))


def main(simulate: Callable[..., Any], copies: int, work: Any = None, **choices: list[str]) -> None:
    """`simulate` takes the inputs of up to `copies` samples, and one of each of the `choices`.

    `work` is another kind of network's `read_samples` and `run`.
    """
    read, answer = work or (read_samples, run)
    parser = argparse.ArgumentParser(description="Run the exported network.")
    parser.add_argument("x", type=Path, help="an .npy or .csv file with one row per sample")
    parser.add_argument("out", type=Path, help="an .npz file for the results")
    parser.add_argument("--target", help="a table's columns that hold targets, and no features")
    parser.add_argument("--layout", choices=LAYOUTS, help="where the images have their channels")
    for name, allowed in choices.items():
        parser.add_argument(f"--{name}", choices=allowed, default=allowed[0])
    given = parser.parse_args()
    export = json.loads((FOLDER / "export.json").read_text(encoding="utf-8"))
    recording = given.out.parent / f"{given.out.stem}.spikes.npz"
    try:
        for out in (given.out, recording)[: 1 + SAVES_SPIKES]:
            check_output(out, [given.x, *(FOLDER / name for name in export["files"])])
        numbers, x, warnings = read(given.x, given.target, given.layout)
    except InputError as error:
        parser.exit(2, f"Error: {error}\n")
    for reason in export["differences"]:
        print(f"Approximate: {reason}", file=sys.stderr)
    checks = Checks(Expected(RULE, *(getattr(p, f"expected_{k}") for k in Expected._fields[1:])))
    chosen = {name: getattr(given, name) for name in choices}
    found = answer(partial(simulate, **chosen), copies, numbers, x, checks)
    for warning in (*warnings, *p.warnings, *checks.warnings()):
        print(f"Warning: {warning}", file=sys.stderr)
    answers = {"sample": numbers, "predictions": predictions(found["outputs"])}
    answers["doubts"] = checks.doubts(numbers)
    if SAVES_SPIKES:
        columns = dict(zip(("sample", "time", "neuron", "count"), found["spikes"].T, strict=True))
        if hasattr(p, "step_us"):  # an analog chip has no steps of its own
            columns |= {"time": 1e-6 * p.step_us * columns["time"], "unit": "s"}
        save(recording, **{"unit": "steps"} | columns)
    save(given.out, **found, **answers)


def save(out: Path, **arrays: Any) -> None:
    draft = out.with_name(f".{out.name}.part.npz")
    np.savez(draft, **arrays)
    draft.replace(out)


def main_in_steps(simulate: Callable[..., Any], copies: int, **choices: list[str]) -> None:
    """The entry for a runner of whole steps, which then serves every kind of network.

    `simulate(inputs, duration)` takes [sample, step, input] spike counts, of at most `duration`
    steps, and runs the chip from rest for `duration` steps. It returns the [sample, step, neuron]
    counts of the chip's spiking neurons, and each sample's overflows, or 0 if it cannot tell.
    """
    if hasattr(p, "model_ends"):
        import trains  # type: ignore[import-not-found]

        trains.main(simulate, copies, **choices)
        return
    steps = int(np.ceil(p.duration))

    def firsts(sent: Any, **chosen: str) -> tuple[Any, Any, Any]:
        inputs = (sent[:, None] == np.arange(steps)[:, None]).astype(np.int32)
        fired, overflows = simulate(inputs, steps, **chosen)
        counts = fired.sum(axis=1, dtype=np.int64)
        return np.where(counts > 0, (fired > 0).argmax(axis=1), np.inf), counts, overflows

    def stream(sent: Any, **chosen: str) -> tuple[Any, Any]:
        neurons, due, duration = in_a_stream(sent)
        inputs = np.zeros((1, duration, N_INPUTS), np.uint8)
        np.add.at(inputs[0], (due, neurons), 1)
        at, fired = np.nonzero(simulate(inputs, duration, **chosen)[0][0])
        return by_turns(fired, at, len(sent))

    main(
        stream if p.period else firsts,
        min(copies, VALUES_AT_ONCE // (steps * len(p.levels))),
        **choices,
    )
