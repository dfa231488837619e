"""What the enclosures prove over all samples, beside the paper's own bounds."""

import math
from typing import cast

import numpy as np

from hardware_profiles.schema import CUTOFF_SIGMAS
from mapper import Recording
from snn_base.head import Rule
from snn_base.rows import Sums
from snn_base.values import Floats, Mask
from snn_models import Network
from snn_models.affine import bounds
from snn_models.origin import Task
from spikeport.analysis.proof.enclosure import Enclosure, Prover
from spikeport.results.records.checks import PaperBounds, Proof


class ProofSums(Sums):
    ADDED = ("samples", "safe", "spikes", "bounded", "widths", "output_widths", "outside")
    LARGEST = ("widest", "widest_output")

    def __init__(self, n_total: int) -> None:
        self.samples = self.safe = self.spikes = self.bounded = 0
        self.widths = self.widest = self.output_widths = self.widest_output = 0.0
        self.outside = np.zeros(n_total, np.int64)

    def add(self, enclosure: Enclosure, analytic: Floats, rule: Rule) -> None:
        lower, upper = enclosure.relative_times
        bounded = np.isfinite(upper)
        widths = (upper[bounded] - lower[bounded]) / enclosure.deployment.window
        outputs = enclosure.upper_outputs - enclosure.lower_outputs
        self.samples += len(lower)
        if rule.thresholds is None:
            self.safe += int(enclosure.proves(rule.labels(analytic)[:, 0]).sum())
        else:
            ends = (enclosure.lower_outputs, enclosure.upper_outputs)
            self.safe += int((rule.kept(ends[0], analytic) & rule.kept(ends[1], analytic)).sum())
        self.spikes, self.bounded = self.spikes + lower.size, self.bounded + len(widths)
        self.widths += widths.sum()
        self.output_widths += outputs.mean(axis=1).sum()
        self.widest = max(self.widest, widths.max(initial=0))
        self.widest_output = max(self.widest_output, outputs.max())

    def check(self, enclosure: Enclosure, recording: Recording, resolution: float) -> None:
        """Count the spikes outside their bounds, by more than the recording's `resolution`."""
        program, coding = enclosure.deployment.program, enclosure.coding
        spiking = program.spiking
        moved = (recording.shift - enclosure.shift)[:, None] * coding.time_scale
        times = recording.chip_times[:, spiking] + moved
        # A recording holds the host's stamp, and not the moment itself.
        stamp = resolution + program.neuron.stamp_error
        early = times < enclosure.lower_chip_times[:, spiking] - stamp
        late = times > enclosure.upper_chip_times[:, spiking] + stamp
        self.outside[spiking] += (early | late).sum(axis=0)

    def summary(self, prover: Prover, task: Task, heard: Mask | None) -> Proof:
        """`heard` marks the neurons that a recording covers."""
        noisy, margins = prover.deployment.profile.noise.random, prover.margins
        return Proof(
            weight_tolerance=margins.weight_tolerance,
            input_radius=margins.input_radius,
            sigmas=CUTOFF_SIGMAS if noisy else None,
            labels_safe=self.safe / self.samples if task == "classify" else None,
            spikes_bounded=self.bounded / self.spikes,
            width_mean=self.widths / self.bounded if self.bounded else None,
            width_max=self.widest if self.bounded else None,
            output_width_mean=self.output_widths / self.samples,
            output_width_max=self.widest_output,
            spikes_outside=int(self.outside[slice(None) if heard is None else heard].sum()),
            gaps=_gaps(prover, self.bounded < self.spikes),
            paper=_paper_bounds(prover),
        )


def _gaps(prover: Prover, unbounded: bool) -> tuple[str, ...]:
    """Where the proof's assumptions fail."""
    gaps = []
    if overflowing := int(prover.envelope.may_overflow.sum()):
        gaps.append(
            f"Nothing is proven for {overflowing} neuron(s) whose registers could overflow, nor "
            "for what depends on them."
        )
    if unbounded and (repeating := int(np.isfinite(prover.repeat_gap).sum())):
        gaps.append(
            f"{repeating} neuron(s) could fire twice; nothing is proven past the first moment at "
            "which one could."
        )
    if unbounded:
        gaps.append(
            "Some output spikes may miss the window's end, so they have no upper bound; the "
            "bounds on outputs allow for that."
        )
    return tuple(gaps)


def _paper_bounds(prover: Prover) -> PaperBounds:
    """The model's weights, under the range of factors that the chip's faults amount to."""
    network = cast(Network, prover.deployment.known_source.network)
    known, deployment, spiking = prover.envelope, prover.deployment, prover.program.spiking
    with np.errstate(divide="ignore"):
        ratio = float(np.max(known.late[spiking] / known.early[spiking]))
    ratio *= math.exp(min(known.rate * prover.program.latency, 200))
    error = 1 - 2 / (ratio + 1)  # the relative weight error F with (1 + F)/(1 − F) = ratio
    spikes = outputs = None
    if 0 < error < 1:
        largest = max(block.weights.max() for block in network.levels)
        least = (1 - error) * bounds.least_weight(network)
        distance = bounds.parameter_lipschitz(network.depth, least) * error * float(largest)
        if math.isfinite(distance):
            spikes = distance / deployment.window
            outputs = distance * bounds.decoder_gain(network.decoder.weight)
    return PaperBounds(
        weight_error=error,
        theorem_13_lipschitz=bounds.input_lipschitz(network),
        theorem_13_output=bounds.input_lipschitz(network) * prover.radius or None,
        proposition_14_windows=spikes,
        theorem_18_output=outputs,
    )
