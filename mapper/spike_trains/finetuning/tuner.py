"""The updates that fine-tune a spike-train network."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, cast

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.running import Recording, Runner
from mapper.finetuning.adam import Adam
from mapper.finetuning.answers import Answers
from mapper.finetuning.tuner import Aims, Tuner
from mapper.spike_trains.finetuning.circuit import bias_gain
from mapper.spike_trains.finetuning.events import EventPenalty
from mapper.spike_trains.finetuning.losses import (
    answered,
    by_step,
    by_traces,
    each_answer,
    own_steps,
)
from mapper.spike_trains.finetuning.replay import Work, backward, forward
from mapper.spike_trains.finetuning.splicing import spliced
from mapper.spike_trains.finetuning.values import Values
from snn_base.capacity import check_memory
from snn_base.compiled import in_threads, thread_count
from snn_base.sequences import Sequences
from snn_base.values import Floats
from snn_models.origin import Task
from snn_models.spike_trains.network import SpikeTrainNetwork

_BATCH, _WARM_UP_UPDATES = 32, 20
_UPDATES_AT_ONCE, _BYTES_PER_UPDATE = 200_000, 56  # of one neuron in one step


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How much each aim counts, and how far an update goes."""

    model: float = 6.0
    labels: float = 0.0
    output_traces: float = 0.1
    hidden_traces: float = 0.01
    damping: float = 0.8  # on the gradient, each time that it crosses a synapse of the chip
    rate: float = 0.002  # of the weights, in thresholds
    bias_share: float = 0.3  # of that rate
    decay_share: float = 1.5  # likewise, as a share of the decay itself
    updates: int = 3000


def recipe_for(aims: Aims) -> Recipe:
    recipe = Recipe()
    if aims.labels or aims.fewer_events:
        recipe = replace(recipe, output_traces=0.01, hidden_traces=0.0)
    if aims.labels:
        recipe = replace(recipe, model=2.0, labels=6.0, damping=1.0, updates=2000)
    if aims.fewer_events:
        recipe = replace(recipe, rate=0.004, bias_share=1.0, updates=4000)
    return recipe


class TrainsTuner(Tuner):
    """`usual` are some calibration samples, whose answers set the scale of the loss."""

    standard_errors = 2.0  # any change of the weights moves spikes, and flips some close answers

    def __init__(self, start: Deployment, aims: Aims, usual: Sequences) -> None:
        self.start, self.recipe, self.values = start, recipe_for(aims), Values(start, aims.seed)
        self.model = cast(SpikeTrainNetwork, start.known_source.network)
        answers = self._model_values(self.model.run(usual))
        likely: Task = "classify" if answers.shape[1] > 1 else "regress"
        self.answers, self.usual_norm = Answers(start, answers, aims.labels, likely), 0.0
        self.penalty = None
        if aims.fewer_events:
            self.penalty = EventPenalty(self.values, Runner(start).run(usual).counts.mean(axis=0))
        self.updates, self.batch, self.adam = aims.updates or self.recipe.updates, _BATCH, Adam()
        if self.values.threshold_groups.max() >= 0:
            self.recipe = replace(self.recipe, rate=max(self.recipe.rate, 0.004))
        work = max(usual.steps * len(self.values.layout.lags), _UPDATES_AT_ONCE)
        check_memory("Fine-tuning", _BYTES_PER_UPDATE * work * min(thread_count(), self.batch))

    def batches(
        self, rows: Any, targets: Floats | None, rng: np.random.Generator
    ) -> Iterator[tuple[Any, Floats | None]]:
        """Splicing keeps the network from learning the samples by heart, but voids labels."""
        for own, wanted in super().batches(rows, targets, rng):
            yield spliced(own, rng) if wanted is None else own, wanted

    def deployment(self) -> Deployment:
        return replace(self.start, program=self.values.program)

    def loss(self, rows: Any, targets: Floats | None, spikes: Recording) -> float:
        return self._losses(self.model.run(rows), targets, spikes)[0]

    def _model_values(self, activity: list[Sequences]) -> Floats:
        return answered(self.model.decoder(self.model.read_out(activity)), activity[0].lengths)

    def _losses(
        self, activity: list[Sequences], targets: Floats | None, spikes: Recording
    ) -> tuple[float, Floats]:
        """The loss, and each sample's gradient by what the decoder reads."""
        read, lengths, decoder = spikes.decoder_inputs, activity[0].lengths, self.start.host.decoder
        found, model = decoder(answered(read, lengths)), self._model_values(activity)
        loss, by_value = self.answers.loss(found, model, None)
        by_value *= self.recipe.model
        if targets is not None:
            targets = each_answer(targets, lengths, read.ndim == 3)
            loss, by_label = self.answers.loss(found, model, targets)
            by_value += self.recipe.labels * by_label
        if read.ndim == 2:
            return loss, by_value @ decoder.matrix
        by_read = np.zeros(read.shape)
        by_read[own_steps(lengths, read.shape[1])] = by_value @ decoder.matrix
        return loss, by_read

    def update(
        self, rows: Any, targets: Floats | None, spikes: Recording, progress: float
    ) -> float:
        activity = self.model.run(rows)
        loss, by_read = self._losses(activity, targets, spikes)
        prices: Any = 0.0
        if self.penalty:
            prices = self.penalty.by_spike(spikes.deployment.program, progress)
        warm = min((self.adam.count + 1) / _WARM_UP_UPDATES, 1)
        rate = self.recipe.rate * warm * (1 + math.cos(math.pi * progress)) / 2
        self._step(*self.gradient(spikes, by_read, activity, prices), rate)
        if self.penalty:
            squares = self.adam.square[-len(self.values.weights) :]
            self.penalty.prune(spikes.counts, squares, progress)
        return loss

    def gradient(
        self, spikes: Recording, by_read: Floats, activity: list[Sequences], prices: Any = 0.0
    ) -> tuple[Floats, Floats, Floats]:
        """By the chip's weights, biases and decays, summed over the samples.

        `activity` is the model's, and `prices` are the gradient by each spike of a neuron.
        """
        values, layout, program = self.values, self.values.layout, self.values.program
        circuit, played = layout.circuit(program), values.rounded_weights
        weights, damped = (
            np.concatenate([share * played, layout.host_weights], dtype=np.float32)
            for share in (1.0, self.recipe.damping)
        )
        lengths, trains = spikes.lengths.astype(np.int64), spikes.trains
        steps = int(lengths.max() + layout.lags.max())
        assert trains is not None

        def replayed(part: slice) -> tuple[Any, ...]:
            work, own = Work.of(circuit, part.stop - part.start, steps), trains[part]
            kept = own.steps < steps
            places = (own.samples[kept], own.steps[kept], own.neurons[kept])
            np.add.at(work.sent, places, own.counts[kept].astype(np.float32))
            forward(circuit, weights, work)
            outputs = work.sent[:, :, program.n_inputs :]
            by_output = self._by_spike(outputs, [level[part] for level in activity], prices)
            self._add_readout(by_output, outputs, by_read[part], lengths[part])
            return backward(circuit, damped, work, by_output)

        grain = max(_UPDATES_AT_ONCE // (steps * len(layout.lags)), 1)
        parts = zip(*in_threads(replayed, len(trains), grain), strict=True)
        by_weight, by_bias, by_decay = (reduce(np.add, each) for each in parts)
        size = len(values.biases)
        return by_weight[: len(played)], by_bias[:size] * bias_gain(program), by_decay[:, :size]

    def _by_spike(self, outputs: Any, activity: list[Sequences], prices: Any) -> Any:
        """The gradient that each neuron of the chip has of its own: by its trace and its price."""
        layout, coding, recipe = self.values.layout, self.start.coding, self.recipe
        found, first = np.zeros(outputs.shape, np.float32), coding.n_inputs
        shares = np.full(len(self.values.biases), recipe.hidden_traces)
        shares[coding.outputs - first] = recipe.output_traces
        prices = np.broadcast_to(prices, len(shares))
        for level, index in enumerate(self.start.levels_on_chip):
            own, wanted = slice(*layout.bounds[level : level + 2]), activity[index]
            lag, steps = layout.lags[first + own.start], int(wanted.lengths.max())
            during = own_steps(wanted.lengths, steps)[:, :, None]
            surplus = outputs[:, lag : lag + steps, own] - wanted.dense()[:, :steps]
            by_traces(surplus := np.multiply(surplus, during, dtype=np.float32))
            found[:, lag : lag + steps, own] = (shares[own] * surplus + prices[own]) * during
        return found

    def _add_readout(self, by_output: Any, outputs: Any, by_read: Floats, lengths: Any) -> None:
        model, layout, steps = self.model, self.values.layout, int(lengths.max())
        for node, level in zip(model.nodes, model.level_slices[1:], strict=True):
            if (read := (model.outputs >= level.start) & (model.outputs < level.stop)).any():
                sources = layout.numbers[model.outputs[read]]
                neurons, lag = sources - self.start.program.n_inputs, layout.lags[sources[0]]
                if neurons[0] < 0:  # the host has them before the chip does
                    continue
                late, wanted = int(node.recorded_late), by_read[..., read]
                span = slice(lag, lag + steps - late)
                shown = np.pad(outputs[:, span, neurons], ((0, 0), (late, 0), (0, 0)))
                wanted = wanted[:, :steps] if model.readout == "steps" else wanted
                found = by_step(wanted, shown, lengths, model.readout)[:, late:]
                np.add.at(by_output[:, span].T, neurons, found.T.astype(np.float32))

    def _step(self, by_weight: Floats, by_bias: Floats, by_decay: Floats, rate: float) -> None:
        """All are scaled to thresholds, so that one rate suits every chip."""
        values = self.values
        # To raise a threshold is to lower the neuron's weights and bias in proportion.
        by_growth = -np.bincount(values.targets, by_weight * values.weights, len(by_bias))
        by_growth -= by_bias * values.biases
        groups, size = values.threshold_groups, len(by_bias)
        by_growth = np.bincount(groups + 1, by_growth, size + 1)[1:]
        by_channel = np.bincount(values.channels, by_bias * values.bias_scales, size)
        by_decay = by_decay * values.decay_steps
        by_level = [np.bincount(values.levels, each, size) for each in by_decay]
        by_weight = by_weight * values.weight_scales
        gradient = np.concatenate([by_channel, by_growth, *by_level, by_weight])
        step = rate * self.adam(self._cut(gradient))
        biases, growth, *decays, weights = np.split(step, size * np.arange(1, 5))
        values.move(
            weights * values.weight_steps,
            biases[values.channels] * values.bias_scales * self.recipe.bias_share,
            np.where(groups >= 0, growth[groups], 0),
            np.array(decays)[:, values.levels] * values.decay_steps * self.recipe.decay_share,
        )

    def _cut(self, gradient: Floats) -> Floats:
        """To twice the usual length, since a recurrent network's gradient can explode."""
        norm = float(np.linalg.norm(gradient))
        if not 0 < norm < math.inf:
            return np.zeros(gradient.shape)
        allowed = min(norm, 2 * self.usual_norm or norm)
        self.usual_norm = 0.9 * (self.usual_norm or allowed) + 0.1 * allowed
        return gradient * (allowed / norm)
