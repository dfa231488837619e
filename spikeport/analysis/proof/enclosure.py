"""Two analytic passes: the earliest and the latest that each spike can be.

Spike times rise with every arrival and fall with every weight (Lemmas 35 to 37 of the paper).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from hardware_profiles.schema import CUTOFF_SIGMAS
from mapper import Deployment
from mapper.affine.coding import AffineCoding
from mapper.options import check_ranges
from simulator.chip import jitter_spreads
from snn_base.compiled import compiled, in_threads
from snn_base.projections import Projection
from snn_base.spike_times import earliest
from snn_base.values import Floats, Ints, Mask
from snn_models.affine.spike_times import level_times
from snn_models.ends import clipped
from spikeport.errors import InputError

# Each level is widened by this share of a window, for rounding in floating point.
PADDING = 1e-9
_SAMPLES_PER_TASK = 128
_MAX_ROUNDS = 40


@dataclass(frozen=True)
class Margins:
    """What the user asks to be covered, beyond the profile's own faults."""

    weight_tolerance: float = 0.0
    input_radius: float = 0.0

    def __post_init__(self) -> None:
        check_ranges(self, weight_tolerance=(float, 0, 0.99), input_radius=(float, 0, 1e30))


@dataclass(frozen=True, eq=False, repr=False)
class Enclosure:
    """Bounds for a batch of samples. An upper bound of `inf` means that it may stay silent."""

    deployment: Deployment
    shift: Floats  # [sample] the least that the host takes off the inputs
    slack: Floats | None  # [sample] how much more it can be, within a box of inputs
    lower_chip_times: Floats  # [sample, neuron], from the least shift
    upper_chip_times: Floats

    @property
    def coding(self) -> AffineCoding:
        return cast(AffineCoding, self.deployment.coding)

    @property
    def lower_times(self) -> Floats:
        """[sample, output neuron] the earliest possible spikes, in the model's own time."""
        return self.relative_times[0] + self.shift[:, None]

    @property
    def upper_times(self) -> Floats:
        """The latest possible spikes, likewise."""
        return self.relative_times[1] + self.shift[:, None]

    @property
    def lower_outputs(self) -> Floats:
        """[sample, output] the least possible outputs."""
        return self._through_head(*self._decoded)

    @property
    def upper_outputs(self) -> Floats:
        """The largest possible outputs, likewise."""
        return self._through_head(*self._decoded[::-1])

    @property
    def _decoded(self) -> tuple[Floats, Floats]:
        (centres, radii), clip = self._outputs, self.deployment.host.clip
        return clipped(centres - radii, clip), clipped(centres + radii, clip)

    def _through_head(self, own: Floats, others: Floats) -> Floats:
        """A softmax, sigmoid or tanh rises with an output's own value, never with the others."""
        head, places = self.deployment.host.head, np.arange(own.shape[1])
        if not head.steps:
            return own
        return np.column_stack([head(np.where(places == k, own, others))[:, k] for k in places])

    def proves(self, labels: Ints) -> Mask:
        """[sample] whether every chip gives these labels, with no tie."""
        radii, centres = self._read[1], self._outputs[0]
        weight, safe = self.deployment.host.decoder.weight, np.zeros(len(labels), dtype=bool)
        for label in np.unique(labels):
            chosen = labels == label
            # The difference of two outputs is bounded directly: what they share cancels.
            leads = centres[chosen, label, None] - centres[chosen]
            leads -= radii[chosen] @ np.abs(weight[label] - weight).T
            leads[:, label] = np.inf
            safe[chosen] = (leads > 0).all(axis=1)
        if clip := self.deployment.host.clip:
            winner = np.arange(len(weight)) == labels[:, None]
            apart = np.where(winner, self._decoded[0] > clip[0], self._decoded[1] < clip[1])
            safe &= apart.all(axis=1)
        return safe

    @cached_property
    def relative_times(self) -> tuple[Floats, Floats]:
        """The output neurons' bounds in the model's time, since `shift`."""
        coding, outputs = self.coding, self.coding.outputs
        # In a box, the host's grid has an unknown phase, and the window an unknown end.
        blur = coding.clock.tick if self.slack is not None and coding.clock.tick else 0.0
        lower = coding.model_times(self.lower_chip_times - blur, outputs)
        upper = coding.model_times(self.upper_chip_times + blur, outputs)
        return lower if self.slack is None else np.minimum(lower, coding.window), upper

    @cached_property
    def _read(self) -> tuple[Floats, Floats]:
        """Centres and radii of what the decoder reads, which is the window's end for silence."""
        (lower, upper), coding = self.relative_times, self.coding
        slack = 0.0 if self.slack is None else self.slack[:, None]
        silence = coding.silence_since(self.shift)
        end = coding.window + (coding.clock.tick or 0) / 2 / coding.time_scale
        low = np.where(np.isinf(upper), np.minimum(lower, silence), lower)
        high = np.where(np.isinf(upper), np.maximum(end, silence) + slack, upper)
        high = np.where(np.isinf(lower), silence, high)
        if coding.horizon is not None:
            low, high = np.minimum(low, coding.horizon), np.minimum(high, coding.horizon + slack)
        return (low + high) / 2 + self.shift[:, None], (high - low) / 2 + PADDING * coding.window

    @cached_property
    def _outputs(self) -> tuple[Floats, Floats]:
        decoder = self.deployment.host.decoder
        return decoder(self._read[0]), self._read[1] @ np.abs(decoder.weight).T

    def __repr__(self) -> str:
        return f"Enclosure({len(self.shift)} samples of {self.deployment!r})"


class Prover:
    """Encloses a deployment's spikes. One serves any number of batches and threads."""

    def __init__(self, deployment: Deployment, margins: Margins) -> None:
        self.deployment, self.margins, self.radius = deployment, margins, margins.input_radius
        self.program = program = deployment.program
        if program.signed or (deployment.source and deployment.source.network.signed):
            raise InputError(
                "Bounds are only proven for positive weights, and this network's have both signs. "
                "Leave out --weight-tolerance and --input-radius, and use validate."
            )
        neuron, inputs = program.neuron, np.zeros(program.n_inputs)
        totals = np.concatenate(
            [inputs, *(s.per_neuron(np.add, s.weights) for s in program.levels)]
        )
        self.envelope = neuron.envelope(
            program.thresholds,
            totals,
            program.inhibition,
            program.latency,
            margins.weight_tolerance,
        )
        self.step, self.padding = neuron.step, PADDING * program.clock.window
        self.jitter = CUTOFF_SIGMAS * jitter_spreads(program)
        self.transits = program.transits
        heard, gaps = program.fan_out - (program.inhibition > 0) > 0, self.envelope.repeat_gap
        self.repeat_gap = np.where(heard & (gaps < program.latency - 1), gaps, np.inf)
        self.reach = cast(AffineCoding, deployment.coding).encoder.reach(self.radius)

    def __call__(self, rows: Floats, encoded: tuple[Floats, Floats] | None = None) -> Enclosure:
        """`encoded` is `deployment.encode(rows)`, for callers who have it already."""
        shift, slack = np.zeros((2, len(rows)))
        inputs = self.program.level_slices[0]
        lower, upper = np.zeros((2, len(rows), self.program.n_total))

        def work(part: slice) -> None:
            if self.radius:
                shift[part], slack[part] = self._box(rows[part], lower[part], upper[part])
            else:
                sent = [a[part] for a in encoded] if encoded else self.deployment.encode(rows[part])
                shift[part], lower[part, inputs] = sent
                upper[part, inputs] = lower[part, inputs]
            self._levels(lower[part], upper[part])

        in_threads(work, len(rows), _SAMPLES_PER_TASK)
        return Enclosure(self.deployment, shift, slack if self.radius else None, lower, upper)

    def _box(self, rows: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        """Bound the input spikes within the radius; returns the shift and its slack."""
        coding, inputs = cast(AffineCoding, self.deployment.coding), self.program.level_slices[0]
        times = coding.input_times(rows)
        shift = earliest(times - self.reach)
        centres = (times - shift[:, None]) * coding.time_scale + coding.lags[inputs]
        radii = self.reach * coding.time_scale + (coding.clock.tick or 0) / 2 + self.padding
        lower[:, inputs], upper[:, inputs] = centres - radii, centres + radii
        upper[:, inputs] += coding.clock.input_interval * (self.program.n_inputs - 1)
        return shift, earliest(times + self.reach) - shift

    def _levels(self, lower: Floats, upper: Floats) -> None:
        program, known = self.program, self.envelope
        # Past a possible second spike of any neuron, nothing is known.
        horizon = np.full((len(lower), 1), np.inf)
        sent_early, sent_late = lower + self.transits, upper + self.transits
        first = sent_early[:, : program.n_inputs].min(axis=1)
        for projection, neurons in zip(program.projections, program.level_slices[1:], strict=True):
            early = self._earliest(projection, neurons, sent_early)
            # An overflow needs an input, but the drift may have fired the neuron before that.
            early = np.where(known.may_overflow[neurons], np.minimum(first[:, None], early), early)
            late = self._latest(projection, neurons, sent_late, first)
            late[(late >= horizon) | known.may_overflow[neurons]] = np.inf
            lower[:, neurons] = np.minimum(early, horizon) - self.jitter[neurons]
            upper[:, neurons] = late + self.jitter[neurons]
            sent_early[:, neurons] = lower[:, neurons] + self.transits[neurons]
            sent_late[:, neurons] = upper[:, neurons] + self.transits[neurons]
            first = np.minimum(first, sent_early[:, neurons].min(axis=1))
            repeats = (lower[:, neurons] + self.repeat_gap[neurons]).min(axis=1, keepdims=True)
            horizon = np.minimum(horizon, repeats)

    def _earliest(self, projection: Projection, neurons: slice, sent: Floats) -> Floats:
        needed = np.tile(np.maximum(self.envelope.early[neurons], 1e-200), (len(sent), 1))
        times = level_times(projection, sent, needed)[0] - self.padding
        if self.envelope.early[neurons].min() <= 0:  # the drift alone can fire it
            times[:, self.envelope.early[neurons] <= 0] = -self.padding
        if self.radius:
            return np.minimum(times, self.program.latency - self.step)
        times = self.program.neuron.rounded(times, np.ceil)
        return np.where(times > self.program.latency - self.step, np.inf, times)

    def _latest(
        self, projection: Projection, neurons: slice, sent: Floats, first: Floats
    ) -> Floats:
        known = self.envelope
        needed = np.tile(known.late[neurons], (len(sent), 1))
        times, slopes = level_times(projection, sent, needed)
        if known.rate or known.loss_square or known.loss_linear:
            losses = (known.rate, known.loss_square, known.loss_linear)
            _allow_for_losses(times, slopes, known.late[neurons], first - self.step, *losses)
        times += self.padding
        times = times + self.step if self.radius else self.program.neuron.rounded(times, np.ceil)
        return np.where(times > self.program.latency - self.step, np.inf, times)


@compiled
def _allow_for_losses(
    times: Floats,
    slopes: Floats,
    needed: Floats,
    first: Floats,
    rate: float,
    square: float,
    linear: float,
) -> None:
    """Move each time on until the ramp makes up for leak and rounding, or to `inf`.

    The ramp is convex, so it lies above its tangent. A time is only kept once it is checked.
    """
    for sample in range(len(times)):
        for j in range(times.shape[1]):
            start, slope = times[sample, j], slopes[sample, j]
            now, times[sample, j] = start, np.inf
            for _ in range(_MAX_ROUNDS if start < np.inf else 0):
                age = now - first[sample]
                growth = math.exp(rate * age)
                goal = (needed[j] + square * age * (age + 1) / 2 + linear * age) * growth
                lack = goal - needed[j] - slope * (now - start)
                if lack <= 0.0:
                    times[sample, j] = now
                    break
                gaining = slope - rate * goal - (square * (age + 0.5) + linear) * growth
                if not gaining > 0.0:
                    break
                now += 1.01 * lack / gaining + 1e-15 * abs(now)
