"""From a model and calibration data to a deployment that remembers both."""

from dataclasses import replace
from typing import Any

import numpy as np

from hardware_profiles import Profile, neuron_of
from mapper import Deployment, Options, Runner, Source
from mapper.affine.window import (
    MOST_OUTSIDE,
    WINDOW_MARGIN,
    candidate_windows,
    inputs_far_ahead,
    spans,
)
from mapper.decoder_fit import AnalyticTargets, Mapping
from mapper.limits import check_network
from mapper.pipeline import FIT_SAMPLES, MIN_FIT_SAMPLES, Mapper
from mapper.relu.ranges import oddness
from mapper.survey import Survey
from simulator import Chip
from snn_base.compiled import serial_blas
from snn_base.progress import progress
from snn_base.values import Floats, Mask
from snn_models import Affine, Network
from snn_models.affine.leaky_network import LeakyNetwork
from snn_models.model import Model
from snn_models.origin import Task
from snn_models.relu.network import ReluNetwork
from spikeport.data.columns import Columns
from spikeport.data.loading import load_data
from spikeport.data.samples import Samples, chunk_size, extremes, sample_hashes
from spikeport.data.tasks import known_task
from spikeport.errors import InputError, listed
from spikeport.portable.checks import values_of
from spikeport.readers.models import as_network

_FIT_VALUES = 2_000_000
_RANGE_SAMPLES, _RANGE_VALUES = 3000, 60_000_000
_NO_WINDOW = (
    "--window does not apply to a ReLU network, each of whose levels has its own; use --steps."
)
_WINDOW_SAMPLES, _EARLY_INPUT_SAMPLES, _TRIED_SAMPLES = 1000, 100, 500
# Trials that calibrate a chip are numbered apart from those that score it.
_CALIBRATION_TRIALS = 2**40


def calibration_samples(
    source: Any, network: Model | Deployment, target: Columns, layout: str | None = None
) -> Samples:
    """The training split of `--calibration`, or all of it."""
    if source is None:
        raise InputError("Mapping needs calibration data, such as the training inputs.")
    data = load_data(source, target, network=network, optional_target=True, layout=layout)
    return (data.train or data.test).for_features(as_network(network).n_features)


class Calibration:
    """One pass over the calibration samples, which any number of mappings can then use."""

    def __init__(
        self, network: Model, samples: Samples, options: Options, task: Task | None = None
    ) -> None:
        """`task` is given if the user or the scored samples' targets say which it is."""
        self.network, self.name, self.numbers = network, samples.name, samples.numbers_of()
        ordinary, parts = isinstance(network, ReluNetwork), []
        if ordinary and options.window:
            raise InputError(_NO_WINDOW)
        window = 1.0 if ordinary else options.window
        shifted = network.takes_spikes and not isinstance(network, LeakyNetwork)
        with progress("Calibrating", len(samples)) as advance:
            for _, rows in samples.chunks(chunk_size(network)):
                # A window that the user gives is kept, and no sample is left out of its fits.
                lengths = np.zeros(len(rows)) if window else spans(network, rows)
                values = values_of(rows, shifted)
                parts.append((sample_hashes(rows), *extremes(values), lengths))
                advance(len(rows))
        hashes, self.lows, self.highs, self.spans = map(np.concatenate, zip(*parts, strict=True))
        self.hashes, heard = np.sort(hashes), self.lows < np.inf
        if not heard.any():
            raise InputError(f"{self.name} has no spike at all; calibrate on samples with spikes.")
        self.lows, self.highs = self.lows[heard], self.highs[heard]
        self.windows = [window] if window else candidate_windows(self.spans)
        order = np.random.default_rng(options.seed).permutation(len(samples))
        self.fitted = order[: _fit_count(network)]
        self.rows, self.samples = samples.rows(self.fitted), samples
        self.task = task or known_task(network, samples)
        if isinstance(network, ReluNetwork) and not options.plain:
            # Its window is 1, and only these samples set its ranges.
            self.spans[self.fitted] = oddness(network, self.rows)

    def deploy(self, profile: Profile, options: Options) -> Deployment:
        profile = checked_profile(self.network, profile, options)
        mapper = Mapper(self.network, profile, options, progress)
        return self.deploy_with(mapper, self._best_window(mapper))

    def deploy_with(self, mapper: Mapper, window: float, plain_weights: bool = False) -> Deployment:
        mapper = _with_horizon(mapper, window)
        found = mapper.calibrated(window, self._rows_within(window), plain_weights)
        return mapper.as_run(self._with_source(found, mapper, window))

    def unmapped(self, profile: Profile, options: Options, unit_s: float) -> Deployment:
        """A network in the chip's own weights runs for as long as its spikes need."""
        if self.lows.min() < 0:
            raise InputError(
                f"{self.name} has the spike time {self.lows.min():g}. With --chip-weights, times "
                "count from the start of each sample; shift them to 0 or later."
            )
        neuron = neuron_of(profile)
        window = max(self.windows[0], 0 if options.window else WINDOW_MARGIN * self.highs.max())
        window = min(window, neuron.longest_run / unit_s)
        profile = profile.adapted("continuous.window", window * unit_s)
        mapper = _with_horizon(Mapper(self.network, profile, options), window)
        found = Mapping(mapper.unmapped(window), ("none, as the weights are the chip's own",))
        return self._with_source(found, mapper, window)

    def tried(self, deployment: Deployment) -> Samples:
        """A few of the samples that the deployment was fitted to."""
        within = self.fitted[self.spans[self.fitted] <= deployment.window]
        some = (within if len(within) else self.fitted)[
            : min(_TRIED_SAMPLES, chunk_size(self.network))
        ]
        return self.samples.subset(np.sort(some))

    def _with_source(self, found: Mapping, mapper: Mapper, window: float) -> Deployment:
        low, high = np.quantile(self.lows, MOST_OUTSIDE), np.quantile(self.highs, 1 - MOST_OUTSIDE)
        network = found.network or mapper.network
        survey = Survey(network, self.samples.subset(self.fitted), self.rows, self.task)
        early = self._on_early_inputs() if found.deployment.program.neuron.tick else ()
        source = Source(
            network=network,
            options=mapper.options,
            calibration=self.name,
            sample_hashes=self.hashes,
            input_range=(float(self.lows.min()), float(self.highs.max())),
            usual_input_range=(float(low), float(high)),
            samples_outside=self.numbers[self.spans > window],
            passes=found.passes,
            fit_samples=found.fit_samples or None,
            weight_fit_samples=found.weight_fit_samples or None,
            notes=(*early, *survey.warnings()),
            task=self.task,
            columns=self.samples.columns,
            **survey.remembered(),
        )
        return replace(found.deployment, source=source)

    def _best_window(self, mapper: Mapper) -> float:
        """A longer window holds more samples, but a chip resolves each of them less finely."""

        def error(window: float) -> float:
            rows = self._rows_within(window)[:_WINDOW_SAMPLES]
            inside = _with_horizon(mapper, window).plain_error(window, rows)
            outside = float(np.mean(self.spans > window))
            return outside + (1 - outside) * inside

        return min(self.windows, key=error) if len(self.windows) > 1 else self.windows[0]

    def _rows_within(self, window: float) -> Floats:
        """Samples that are cut off would bend the fits, and far more if they are extreme."""
        within = self.spans[self.fitted] <= window
        return self.rows if within.all() or not within.any() else self.rows[within]

    def _on_early_inputs(self) -> tuple[str, ...]:
        if self.network.no_proof or not isinstance(self.network, Network):
            return ()
        early = inputs_far_ahead(self.network, self.rows[:_EARLY_INPUT_SAMPLES])
        note = (
            f"Input neuron(s) {listed(early)} fire long before those that decide the outputs, so "
            "most of the window passes idle, and the chip's time grid is coarse for the rest. "
            "Remove their synapses, or move them nearer with the encoder's bias."
        )
        return (note,) if len(early) else ()


def _with_horizon(mapper: Mapper, window: float) -> Mapper:
    network = mapper.network
    if isinstance(network, Network) and network.may_stay_silent and network.horizon is None:
        return replace(mapper, network=replace(network, horizon=window))
    return mapper


def _fit_count(network: Model) -> int:
    if isinstance(network, ReluNetwork):  # each channel needs its rare large values
        return min(_RANGE_SAMPLES, max(MIN_FIT_SAMPLES, _RANGE_VALUES // network.n_total))
    widest = max(network.n_features, network.n_total)
    return min(FIT_SAMPLES, 8 * max(16, _FIT_VALUES // widest))


def checked_profile(network: Model, profile: Profile, options: Options) -> Profile:
    """The profile under the options; refuses at once a network that cannot fit."""
    profile = options.applied_to(profile)
    check_network(network, profile)
    return profile


@serial_blas()
def for_chip(deployment: Deployment, rows: Floats, chip: Chip) -> Affine:
    """Refit the decoder to one instance, as a user who has the chip at hand could."""
    rows = rows[within_window(deployment, rows)]
    read = Runner(deployment).run(rows, chip, _CALIBRATION_TRIALS).decoder_inputs
    targets = AnalyticTargets(deployment.known_source.network, rows)
    return targets.with_best_decoder(deployment, read).deployment.host.decoder


def within_window(deployment: Deployment, rows: Floats) -> Mask:
    """The samples to fit a decoder to: all, unless the window was chosen to leave some out."""
    within = spans(deployment.known_source.network, rows) <= deployment.window
    leaves_out = len(deployment.known_source.samples_outside) and within.sum() >= MIN_FIT_SAMPLES
    return within if leaves_out else np.ones(len(rows), dtype=bool)
