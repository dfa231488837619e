"""A spiking torch module and a few samples, as a spike-train network that was checked on them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapper.spike_trains.pools import with_pools_joined
from snn_base.values import Floats
from snn_models.spike_trains.network import SpikeTrainNetwork
from spikeport.errors import InputError, first_line
from spikeport.readers.modules.calls import (
    FOLDED,
    FOLDED_BY_STEP,
    ONCE,
    MixingError,
    Style,
    WrongCallError,
    styles,
)
from spikeport.readers.modules.check import BRANCHES, Check, DiffersError, refusing
from spikeport.readers.modules.levels import Levels
from spikeport.readers.modules.pullback import Pullback, is_direct
from spikeport.readers.modules.readout import Readout, for_any_length, readout_of
from spikeport.readers.modules.recording import Recording
from spikeport.readers.modules.running import Run
from spikeport.readers.modules.written import written

# The steps that are recorded and those that are checked, if the module takes any number.
_RECORDED, _CHECKED = 32, 1000
_SAMPLES = 6
_ENOUGH_UPDATES = 10_000_000  # of neurons, after which no further batch is checked
_DEFAULT_DT_S = 1e-3
_CAUSES = "change a neuron's state or rule itself, add noise, or act differently from step to step"
_MEAN = (
    "The module gives values for every step, and their mean is scored. If that is wrong, give "
    "--readout."
)
_AFTERWARDS = (
    "The module takes a {0} in every step. With --readout {1}, it is taken once, of the {1} over "
    "the steps, so the outputs may differ from the {1} of the module's own."
)


class _FailedError(Exception):
    """The module's own code raised."""


_BY_PROGRESS = (_FailedError, WrongCallError, MixingError)


def from_spiking_module(
    module: Any, samples: Floats | None, flags: Mapping[str, Any], origin: str
) -> SpikeTrainNetwork:
    """`flags` are those that the user gave. Only copies of the module are run."""
    if samples is None or not len(samples):
        raise InputError(
            f"{origin} is a spiking module, which is read by running it on its data. Give it to "
            "validate or map with that data, or open it with spikeport.load(module, example=x)."
        )
    if given := [f"--{name}" for name in ("framework", "reset", "convention") if name in flags]:
        raise InputError(
            f"Leave out {', '.join(given)}: a module says itself how its neurons work."
        )
    try:
        with refusing(origin, _CAUSES):
            # In the form that mapping takes, so that a deployment holds this very model.
            return with_pools_joined(_first_that_runs(module, samples[:_SAMPLES], flags, origin))
    except RecursionError:
        raise InputError(
            f"{origin} cannot be read: it carries values of its own from step to step. Use one of "
            "the framework's neurons for a filter or a leaky readout."
        ) from None


def _first_that_runs(
    module: Any, samples: Floats, flags: Mapping[str, Any], origin: str
) -> SpikeTrainNetwork:
    faults: list[tuple[Style, Exception]] = []
    for style in styles(module, samples.shape[1:]):
        # A batch of one would hide that the module mixes its samples.
        mixing = {one.how for one, why in faults if isinstance(why, MixingError)}
        mixed = style.how in mixing or (mixing and style.constant)
        if ("steps" in flags and not style.constant) or (mixed and style.batch == 1):
            continue
        attempt = _Attempt(module, samples, style, flags, origin)
        try:
            return attempt.network()
        except (_FailedError, WrongCallError) as fault:
            faults.append((style, fault))
        except DiffersError:
            if style.how == FOLDED:  # both folds end in the same row, which is the one that we read
                with suppress(_FailedError, WrongCallError, DiffersError):
                    return replace(attempt, style=replace(style, how=FOLDED_BY_STEP)).network()
            raise
    # A call that ran to its end says more than one that did not.
    telling = max(faults, key=lambda one: _BY_PROGRESS.index(type(one[1])))
    tried = [
        f"Given the data {style}, {fault}." for style, fault in dict([faults[0], telling]).items()
    ]
    raise InputError(
        f"{origin} takes samples of shape {list(samples.shape[1:])} in none of the usual ways. "
        f"{' '.join(tried)} Give the data as [samples, steps, inputs…], or as [samples, inputs…] "
        "if it is the same in every step."
    )


@dataclass(frozen=True)
class _Attempt:
    """To read the module by calling it in one style."""

    module: Any
    samples: Floats
    style: Style
    flags: Mapping[str, Any]
    origin: str

    @property
    def length(self) -> int:
        """The steps of the data. Any number shows whether a constant input is what it takes."""
        if not self.style.constant:
            return self.samples.shape[1]
        return 1 if self.style.how == ONCE else max(int(self.flags.get("steps", 5)), 1)

    def network(self) -> SpikeTrainNetwork:
        steps = self._accepted(_RECORDED + (self.style.batch == _RECORDED))
        back = Pullback(self._run(steps, Recording()))
        readout = self._readout(back, steps)
        kind = self.flags.get("readout") or _scored(readout, self.origin)
        levels = Levels(back, readout, kind, self.origin)
        dt_s = self._dt_s(back.run)
        network = SpikeTrainNetwork(
            **levels.parts(),
            written=written(self.module, back, levels.numbers),
            input_shape=self._input_shape(),
            readout=kind,
            head=readout.head,
            dt_s=dt_s,
            bin_s=dt_s,
            constant_steps=self._constant_steps(back.run),
        )
        check = Check(network, levels.sources, readout)
        self._check(check, self.length if steps == self.length else min(self.length, _CHECKED))
        warnings = check.warnings
        if back.run.recording and back.run.recording.branches:
            warnings.append(BRANCHES.format(self.origin))
        if "readout" not in self.flags and (readout.kind, kind) == ("steps", "mean"):
            warnings.append(_MEAN)
        if (squash := _in_every_step(readout)) and kind not in ("steps", "last"):
            warnings.append(_AFTERWARDS.format(squash, kind))
        several = len(back.run.returned) > 1
        which = f", and tensor {readout.place + 1} of its result is the output" if several else ""
        called = f"{self.origin} was called {self.style}{which}. {check.summary}"
        return replace(network, warnings=tuple(warnings), checked=called)

    def _run(self, steps: int, recording: Recording | None = None, first: int = 0) -> Run:
        """A batch of the samples from `first` on, which repeat if they are too few."""
        style = self.style
        x = self.samples[:, None] if style.constant else self.samples[:, :steps]
        x = x[(first + np.arange(style.batch)) % len(x)].reshape(style.batch, x.shape[1], -1)
        run = Run(style, np.broadcast_to(x, (style.batch, steps, x.shape[2])), recording)
        try:
            return run.of(self.module, self.origin, 0 if recording else len(self.samples) - first)
        except (WrongCallError, InputError, MemoryError):
            raise
        except Exception as error:
            raise _FailedError(f"it raised {type(error).__name__} ({first_line(error)})") from error

    def _accepted(self, steps: int) -> int:
        """So many steps if the module takes them, or else all. Running is faster unrecorded."""
        if steps < self.length:
            try:
                return self._run(steps).steps
            except (_FailedError, WrongCallError):
                pass
        self._run(self.length)
        return self.length

    def _readout(self, back: Pullback, steps: int) -> Readout:
        readout = readout_of(back)
        if readout.kind != "count" or (is_direct(readout.each_step) and not readout.offset.any()):
            return readout
        try:
            other = readout_of(Pullback(run := self._run(max(steps - 1, 1), Recording())))
        except (_FailedError, WrongCallError):
            return readout  # it has one length, at which all readings are the same
        if run.steps == back.run.steps:
            return readout
        return for_any_length(readout, back.run.steps, other, run.steps)

    def _check(self, check: Check, steps: int) -> None:
        for first in range(0, len(self.samples), self.style.batch):
            count = min(self.style.batch, len(self.samples) - first)
            check.add(self._run(steps, first=first), count)
            if check.samples * check.steps * check.network.n_total > _ENOUGH_UPDATES:
                break

    def _input_shape(self) -> tuple[int, ...]:
        """An image keeps its sides, whether the data or the module has them."""
        return max(self.style.shape, self.samples.shape[1 if self.style.constant else 2 :], key=len)

    def _constant_steps(self, run: Run) -> int | None:
        asked = self.flags.get("steps")
        if self.style.how == ONCE:
            if asked not in (None, run.steps):
                raise InputError(
                    f"{self.origin} runs for {run.steps} steps itself; leave out --steps."
                )
            return run.steps
        if self.style.constant and asked is None:
            raise InputError(
                f"{self.origin} takes each sample as the input of one step, and does not say for "
                "how many steps that is shown. Give --steps N (in Python, steps=N), or give the "
                "data as [samples, steps, inputs…]."
            )
        return asked

    def _dt_s(self, run: Run) -> float:
        named = (layer.adapter.dt_s for layer in run.layers)
        return self.flags.get("dt") or next(
            filter(None, named), self.flags.get("bin", _DEFAULT_DT_S)
        )


def _in_every_step(readout: Readout) -> str | None:
    """The function, such as a softmax, that the module applies to the outputs of each step."""
    steps = readout.head.steps
    return steps[0].function if steps and readout.kind == "steps" else None


def _scored(readout: Readout, origin: str) -> str:
    """If the module returns every step, spikes are counted and other values are averaged."""
    if readout.kind != "steps":
        return readout.kind
    if squash := _in_every_step(readout):
        raise InputError(
            f"{origin} returns a {squash} in every step, and Spikeport cannot average those. Give "
            '--readout steps (in Python, readout="steps") to score each step, --readout last for '
            f"the last one, or --readout mean for the {squash} of the mean over the steps."
        )
    heard = readout.each_step
    spikes = all(source.kind == "spikes" for source, _ in heard.blocks)
    return "count" if spikes and is_direct(heard) else "mean"
