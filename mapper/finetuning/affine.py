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
_SETTLING = 0.25  # from here on, more and more whole weights are fixed
_COOLING = 0.8  # how much of the rate's decay the weights go through, so that the last still move
_WARM_UP = 0.02
_WEIGHTS_END = 0.85  # from here on the weights rest, so that the decoder settles on their rounding
_TIMES, _TIMES_END = 100.0, 0.3  # at first, hidden neurons are also drawn to the model's times
_FLOOR = 1e-3  # of the whitening, as a share of the mean variance of the decoder's inputs
_RIDGE = 3.0  # in samples
_REMEMBERED = 10  # the samples for each of the decoder's inputs, at the full pace


class AffineTuner(Tuner):
    """Every synapse keeps its place and its sign, and every neuron its threshold.

    So the network still fits the chip, and each synapse keeps the circuit that was recorded.
    `rows` are calibration samples, which set the scales of the loss and of the decoder's steps.
    """

    updates_per_recording = 2  # its steps are large, and overshoot on older spikes

    def __init__(self, start: Deployment, aims: Aims, rows: Floats) -> None:
        if aims.fewer_events:
            raise MappingError(
                "--fewer-events applies to spike-train networks. Each neuron of an affine network "
                "fires only once, so there are no spikes to spare. Leave the flag out."
            )
        self.coding, program = cast(FirstSpikeCoding, start.coding), start.program
        if self.coding.absolute:
            raise MappingError(
                "This network was given in one chip's own weights, so its neurons rely on their "
                "leak, which finetune's gradient leaves out. Validate it with "
                "--calibrate-per-chip, which fits the decoder to each instance."
            )
        self.start, self.updates, self.batch = start, aims.updates or _UPDATES, _BATCH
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
        self.decoder.step(read, self.answers.values(wanted, targets), for_values, _pace(progress))
        if progress < _WEIGHTS_END:
            pulls = _TIMES * max(1 - progress / _TIMES_END, 0) * self._time_pulls(analytic, spikes)
            for_outputs = for_values @ decoder.weight / self.coding.time_scale
            np.add.at(pulls, self.coding.outputs, for_outputs.T)
            self._step_weights(spikes, pulls, progress / _WEIGHTS_END)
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
        pulls[coding.outputs] = 0.0  # the decoder makes up for their offsets
        return pulls

    def _step_weights(self, spikes: Recording, pulls: Floats, progress: float) -> None:
        """A silent neuron counts as firing at the run's end, which lets a gradient wake it."""
        program, times = spikes.deployment.program, np.ascontiguousarray(spikes.chip_times.T)
        sent = times + program.transits[:, None]
        fired = np.minimum(times - program.neuron.step / 2, program.latency)
        least_slopes = program.thresholds / program.clock.window
        for weights, (level, neurons) in zip(
            self.levels[::-1], list(program.spiking_levels)[::-1], strict=True
        ):
            gradient = pull_back(level, neurons.start, sent, fired, least_slopes, pulls)
            weights.step(gradient, _pace(progress * _COOLING))
            weights.settle((progress - _SETTLING) / (1 - _SETTLING))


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
        self.free = np.ones(len(self.sizes), dtype=bool)
        self.each, self.gains = Adam(), Adam()

    def _limits(self, program: Program, index: int) -> tuple[Floats, Floats]:
        """The most that each weight may be, and that all of a neuron's may add up to."""
        level, totals = self.level, np.full(self.level.size, np.inf)
        largest = np.full(len(self.sizes), np.inf)
        if np.isfinite(each := program.strongest_synapse(index) / self.unit):
            largest = np.ceil(self.sizes / each - 1e-9) * each  # it takes no further synapse
        elif self.whole:
            largest[:] = program.profile.weights.largest
        if self.whole:
            largest = np.floor(largest + 1e-9)
            shift = max(round(math.log2(self.unit)), 0)
            totals = program.neuron.row_caps(np.full(level.size, shift))
        # The self-synapse that stops a second spike must still outweigh all inputs.
        inhibition = program.inhibition[program.level_slices[index + 1]] / self.unit
        totals = np.minimum(totals, np.where(inhibition > 0, inhibition, np.inf))
        totals = np.maximum(totals, level.per_neuron(np.add, self.sizes))
        return np.maximum(largest, self.sizes), totals

    def step(self, gradient: Floats, pace: float) -> None:
        level, gradient = self.level, gradient * self.signs * self.free
        gains = self.gains(level.per_neuron(np.add, gradient * self.sizes))
        moves = _RATE * (self.sizes + _SMALL_WEIGHT) * self.each(gradient)
        moves += _GAIN_RATE * self.sizes * gains[level.targets]
        above = (self.sizes + pace * moves * self.free).clip(self.least, self.largest) - self.least
        room, used = self.totals - self.least * level.fan_in, level.per_neuron(np.add, above)
        shrink = np.divide(room, used, out=np.ones(level.size), where=used > room)
        self.sizes = self.least + above * shrink[level.targets]

    def settle(self, share: float) -> None:
        """Fix that share of the weights, the most telling first, for the rest to make up for.

        Otherwise each flips between two whole numbers to the end, and stops at either by chance.
        """
        free = np.flatnonzero(self.free)
        due = len(free) - math.ceil((1 - share) * len(self.free))
        if self.whole and due > 0:
            fixed = free[np.argsort(-self.each.square[free], kind="stable")[:due]]
            self.sizes[fixed], self.free[fixed] = np.rint(self.sizes[fixed]), False

    def rounded(self) -> Sparse:
        level, sizes = self.level, self.sizes
        if self.whole:
            over = level.per_neuron(np.add, np.rint(sizes)) > self.totals + 1e-6
            sizes = np.where(over[level.targets], np.floor(sizes + 1e-9), np.rint(sizes))
        return replace(level, weights=self.signs * sizes * self.unit)


class _Decoder:
    """A ridge fit to the latest recordings, and a learned change for the rest of the loss.

    Gradient steps alone would lag far behind the weights. Spike times move together, so both parts
    act on their whitened values.
    """

    def __init__(self, start: Affine, read: Floats, spread: float) -> None:
        self.start, self.centre, self.spread = start, read.mean(axis=0), spread
        _, singular, axes = np.linalg.svd(read - self.centre, full_matrices=False)
        variances, size = singular**2 / len(read), len(axes) + 1
        self.whitening = axes.T / np.sqrt(variances + (_FLOOR * variances.mean() or 1.0))
        self.gram, self.misses = np.zeros((size, size)), np.zeros((size, start.n_out))
        self.fitted, self.learned = np.zeros((2, size, start.n_out))
        self.adam = Adam()

    def step(self, read: Floats, wanted: Floats, for_values: Floats, pace: float) -> None:
        white = np.column_stack([(read - self.centre) @ self.whitening, np.ones(len(read))])
        size = white.shape[1]
        # The less the weights move, the longer a recording stays true.
        kept = math.exp(-pace * len(read) / (_REMEMBERED * size))
        self.gram = kept * self.gram + white.T @ white
        self.misses = kept * self.misses + white.T @ (wanted - self.start(read))
        self.fitted = np.linalg.solve(self.gram + _RIDGE * np.eye(size), self.misses)
        rate = _DECODER_RATE * self.spread / math.sqrt(size)
        self.learned += pace * rate * self.adam(white.T @ for_values)

    def affine(self) -> Affine:
        both = self.fitted + self.learned
        change = (self.whitening @ both[:-1]).T
        return Affine(self.start.weight + change, self.start.bias + both[-1] - change @ self.centre)
