"""Fine-tune an affine spiking network's weights and decoder, from recorded spike times alone."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from mapper.deployment.coding import Analytic
from mapper.deployment.deployment import Deployment
from mapper.deployment.first_spikes import FirstSpikeCoding
from mapper.deployment.running import Recording
from mapper.errors import MappingError
from mapper.finetuning.adam import Adam
from mapper.finetuning.answers import Answers
from mapper.finetuning.spike_gradients import pull_back
from mapper.finetuning.tuner import Aims, Tuner
from simulator import Program
from snn_base.projections import Sparse
from snn_base.values import Floats
from snn_models import Affine

_UPDATES, _BATCH = 1000, 128
# Of a weight, as a share of its size; of all of a neuron's weights; and of the decoder.
_RATE, _GAIN_RATE, _DECODER_RATE = 0.04, 0.02, 0.01
_SMALL_WEIGHT = 3.0  # in the chip's units; smaller weights move as fast as this one
_WARM_UP = 0.02
_WEIGHTS_END = 0.85  # from here on the weights rest, so that the decoder settles on their rounding
_TIMES, _TIMES_END = 100.0, 0.3  # at first, every neuron is also drawn to the model's spike time
_RIDGE = 1e-3  # as a share of the mean variance of the times that the decoder reads


class AffineTuner(Tuner):
    """Every synapse keeps its place and its sign, and every neuron its threshold.

    So the network still fits the chip, and each synapse keeps the circuit that was recorded.
    `rows` are calibration samples, which set the scales of the loss and of the decoder's steps.
    """

    def __init__(self, start: Deployment, aims: Aims, rows: Floats) -> None:
        if aims.fewer_events:
            raise MappingError(
                "--fewer-events applies to spike-train networks. Each neuron of an affine network "
                "fires only once, so there are no spikes to spare. Leave the flag out."
            )
        if cast(FirstSpikeCoding, start.coding).absolute:
            raise MappingError(
                "This network was given in one chip's own weights, so its neurons rely on their "
                "leak, which finetune's gradient leaves out. Validate it with "
                "--calibrate-per-chip, which fits the decoder to each instance."
            )
        self.start, self.updates, self.batch = start, aims.updates or _UPDATES, _BATCH
        self.coding, program = cast(FirstSpikeCoding, start.coding), start.program
        self.levels = [_Weights(program, index) for index in range(len(program.levels))]
        analytic = start.analytic(rows)
        self.answers = Answers(start, self._model_values(analytic), aims.labels)
        read = analytic.read + analytic.shift[:, None]
        self.decoder = _Decoder(start.host.decoder, read, self.answers.spread)

    def deployment(self) -> Deployment:
        levels = tuple(level.rounded() for level in self.levels)
        return self.start.changed(projections=levels, decoder=self.decoder.affine())

    def loss(self, rows: Floats, targets: Floats | None, spikes: Recording) -> float:
        found = spikes.deployment.host.decoder(spikes.decoder_inputs)
        return self.answers.loss(found, self._model_values(self.start.analytic(rows)), targets)[0]

    def update(
        self, rows: Floats, targets: Floats | None, spikes: Recording, progress: float
    ) -> float:
        analytic, decoder = self.start.analytic(rows), self.decoder.affine()
        read, wanted = spikes.decoder_inputs, self._model_values(analytic)
        loss, for_values = self.answers.loss(decoder(read), wanted, targets)
        self.decoder.step(read, for_values, _pace(progress))
        if progress < _WEIGHTS_END:
            pulls = _TIMES * max(1 - progress / _TIMES_END, 0) * self._time_pulls(analytic, spikes)
            for_outputs = for_values @ decoder.weight / self.coding.time_scale
            np.add.at(pulls, self.coding.outputs, for_outputs.T)
            self._step_weights(spikes, pulls, _pace(progress / _WEIGHTS_END))
        return loss

    def _model_values(self, analytic: Analytic) -> Floats:
        return self.start.host.original_decoder(analytic.read + analytic.shift[:, None])

    def _time_pulls(self, analytic: Analytic, spikes: Recording) -> Floats:
        """[neuron, sample] the gradient of the mean squared distance from the model's times."""
        program, coding = self.start.program, self.coding
        neurons, window = program.model_neurons[program.n_inputs :], coding.window
        found = coding.model_times(spikes.chip_times, neurons).clip(max=window)
        misses = (found - analytic.activity[:, coding.encoder.n_out :].clip(max=window)) / window
        pulls = np.zeros((program.n_total, len(found)))
        pulls[neurons] = 2 * misses.T / (len(neurons) * coding.clock.window)
        return pulls

    def _step_weights(self, spikes: Recording, pulls: Floats, pace: float) -> None:
        """A silent neuron counts as firing at the run's end, which lets a gradient wake it."""
        program, times = spikes.deployment.program, np.ascontiguousarray(spikes.chip_times.T)
        sent = times + program.transits[:, None]
        fired = np.minimum(times - program.neuron.step / 2, program.latency)
        least_slopes = program.thresholds / program.clock.window
        for weights, (level, neurons) in zip(
            self.levels[::-1], list(program.spiking_levels)[::-1], strict=True
        ):
            weights.step(pull_back(level, neurons.start, sent, fired, least_slopes, pulls), pace)


def _pace(progress: float) -> float:
    return min((progress + 1e-3) / _WARM_UP, 1) * (1 + math.cos(math.pi * progress)) / 2


class _Weights:
    """The sizes of one level's weights, as real numbers in the chip's units."""

    def __init__(self, program: Program, index: int) -> None:
        self.level = level = program.levels[index]
        self.whole = bool(program.weight_units[index])
        self.unit = program.weight_units[index] or np.abs(level.weights).max() / 255
        self.signs, self.sizes = np.sign(level.weights), np.abs(level.weights) / self.unit
        self.least = 1.0 if self.whole else self.sizes.min()
        self.largest, self.totals = self._limits(program, index)
        self.each, self.gains = Adam(), Adam()

    def _limits(self, program: Program, index: int) -> tuple[Floats, Floats]:
        """The most that each weight may be, and that all of a neuron's may add up to."""
        level, totals = self.level, np.full(self.level.size, np.inf)
        largest = np.full(len(self.sizes), np.inf)
        if np.isfinite(each := program.strongest_synapse(index) / self.unit):
            largest = np.ceil(self.sizes / each - 1e-9) * each  # it takes no further synapse
        if self.whole:
            largest = np.floor(np.minimum(largest, program.profile.weights.largest) + 1e-9)
            shift = max(round(math.log2(self.unit)), 0)
            totals = program.neuron.row_caps(np.full(level.size, shift))
        # The self-synapse that stops a second spike must still outweigh all inputs.
        inhibition = program.inhibition[program.level_slices[index + 1]] / self.unit
        totals = np.minimum(totals, np.where(inhibition > 0, inhibition, np.inf))
        totals = np.maximum(totals, level.per_neuron(np.add, self.sizes))
        return np.maximum(largest, self.sizes), totals

    def step(self, gradient: Floats, pace: float) -> None:
        level, gradient = self.level, gradient * self.signs
        gains = self.gains(level.per_neuron(np.add, gradient * self.sizes))
        self.sizes += pace * _RATE * (self.sizes + _SMALL_WEIGHT) * self.each(gradient)
        self.sizes *= np.exp(pace * _GAIN_RATE * gains)[level.targets]
        above = self.sizes.clip(self.least, self.largest) - self.least
        room, used = self.totals - self.least * level.fan_in, level.per_neuron(np.add, above)
        shrink = np.divide(room, used, out=np.ones(level.size), where=used > room)
        self.sizes = self.least + above * shrink[level.targets]

    def rounded(self) -> Sparse:
        level, sizes = self.level, self.sizes
        if self.whole:
            over = level.per_neuron(np.add, np.rint(sizes)) > self.totals + 1e-6
            sizes = np.where(over[level.targets], np.floor(sizes + 1e-9), np.rint(sizes))
        return replace(level, weights=self.signs * sizes * self.unit)


class _Decoder:
    """Spike times move together, so it learns a change that acts on their whitened values."""

    def __init__(self, start: Affine, read: Floats, spread: float) -> None:
        self.start, self.centre, self.spread = start, read.mean(axis=0), spread
        _, singular, axes = np.linalg.svd(read - self.centre, full_matrices=False)
        variances = singular**2 / len(read)
        self.whitening = axes.T / np.sqrt(variances + (_RIDGE * variances.mean() or 1.0))
        self.change, self.adam = np.zeros((start.n_out, len(axes) + 1)), Adam()

    def step(self, read: Floats, for_values: Floats, pace: float) -> None:
        white = np.column_stack([(read - self.centre) @ self.whitening, np.ones(len(read))])
        rate = _DECODER_RATE * self.spread / math.sqrt(white.shape[1])
        self.change += pace * rate * self.adam(for_values.T @ white)

    def affine(self) -> Affine:
        change = self.change[:, :-1] @ self.whitening.T
        bias = self.start.bias + self.change[:, -1] - change @ self.centre
        return Affine(self.start.weight + change, bias)
