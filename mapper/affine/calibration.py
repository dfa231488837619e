"""The calibration of an affine spiking network, which chooses its window."""

from dataclasses import replace
from typing import cast

import numpy as np

from hardware_profiles import Profile
from mapper.affine.effects import AffineEffects
from mapper.affine.mapping import AffineMapper
from mapper.affine.spans import Spans, spans
from mapper.affine.time_constants import cheapest
from mapper.affine.window import candidate_windows, inputs_far_ahead, room_for_mismatch
from mapper.calibration import Calibration, Samples
from mapper.deployment.deployment import Deployment
from mapper.finetuning.affine import AffineTuner
from mapper.finetuning.tuner import Aims, Tuner
from mapper.options import Options
from mapper.pipeline import MIN_FIT_SAMPLES
from snn_base.spike_times import earliest
from snn_base.values import Floats, Mask
from snn_models import Network
from snn_models.origin import Task

_WINDOW_SAMPLES, _EARLY_INPUT_SAMPLES, _LISTED = 1000, 100, 8


class AffineCalibration(Calibration):
    MAPPER, makes_up_for_thresholds = AffineMapper, True
    network: Network

    def __init__(
        self, network: Network, samples: Samples, options: Options, task: Task | None
    ) -> None:
        self._given_window = options.window
        # A window that the user gives is kept, and no sample is left out of its fits.
        self.spans = None if options.window else Spans(network, samples)
        super().__init__(network, samples, options, task)
        self.windows = (
            candidate_windows(self.spans.longest()) if self.spans else [options.window or 0.0]
        )

    def _see(self, rows: Floats) -> Floats:
        if self.spans:
            self.spans.add(rows)
        shifted = self.network.takes_spikes and not self.network.absolute_times
        return rows - earliest(rows)[:, None] if shifted else rows

    def left_out(self, window: float) -> Mask:
        return self.spans.beyond(window) if self.spans else np.zeros(len(self.samples), bool)

    def effects(self, deployment: Deployment, window_use: float) -> AffineEffects:
        return AffineEffects(deployment, self.deploy_with, window_use)

    @classmethod
    def why_not_finetuned(cls, profile: Profile) -> str | None:
        return None

    def tuner(self, deployment: Deployment, aims: Aims) -> Tuner:
        return AffineTuner(deployment, aims, self._rows_within(deployment.window)[:_WINDOW_SAMPLES])

    @classmethod
    def to_fit(cls, deployment: Deployment, rows: Floats) -> Mask:
        """All, unless the window was chosen to leave some out."""
        within = spans(cast(Network, deployment.known_source.network), rows) <= deployment.window
        leaves_out = (
            len(deployment.known_source.samples_outside) and within.sum() >= MIN_FIT_SAMPLES
        )
        return within if leaves_out else np.ones(len(rows), dtype=bool)

    def _best_window(self, mapper: AffineMapper) -> float:
        """A longer window holds more samples, but a chip resolves each of them less finely."""
        if self._given_window:
            return self._given_window
        windows = [room_for_mismatch(mapper.profile) * window for window in self.windows]

        def error(window: float) -> float:
            rows = self._rows_within(window)[:_WINDOW_SAMPLES]
            inside = mapper.plain_error(window, rows)
            outside = float(np.mean(self.left_out(window)))
            return outside + (1 - outside) * inside

        return min(windows, key=error) if len(windows) > 1 else windows[0]

    def _best_deployment(self, mapper: AffineMapper, window: float) -> Deployment:
        training = self.network.training
        task = self.task or (training and training.task)
        found = cheapest(mapper, window, self._rows_within(window), task == "classify")
        return self.with_source(found, mapper.options)

    def _warnings(self, deployment: Deployment) -> tuple[str, ...]:
        return self._on_hidden_silence() + self._on_early_inputs(deployment)

    def _on_hidden_silence(self) -> tuple[str, ...]:
        network, rows = self.network, self.rows[:_WINDOW_SAMPLES]
        if network.last_spike is None or len(network.levels) == 1:
            return ()
        own, on_chip = (
            each.relative_times(rows)[1][:, network.outputs]
            for each in (network, replace(network, last_spike=None))
        )
        changed = int((~np.isclose(own, on_chip, rtol=1e-9, atol=0)).any(axis=1).sum())
        warning = (
            f"In the model, a silent hidden neuron sends a spike at {network.last_spike:g}, and "
            f"on a chip it sends none. That alone moves output spikes in {changed} of {len(rows)} "
            "calibration samples. Train the network so that its hidden neurons fire."
        )
        return (warning,) if changed else ()

    def _on_early_inputs(self, deployment: Deployment) -> tuple[str, ...]:
        if self.network.signed or not deployment.program.neuron.tick:
            return ()
        early = inputs_far_ahead(self.network, self.rows[:_EARLY_INPUT_SAMPLES])
        listed = ", ".join(map(str, early[:_LISTED]))
        listed += " and more" if len(early) > _LISTED else ""
        warning = (
            f"Input neuron(s) {listed} fire long before those that decide the outputs, so "
            "most of the window passes idle, and the chip's time grid is coarse for the rest. "
            "Remove their synapses, or move them nearer with the encoder's bias."
        )
        return (warning,) if len(early) else ()
