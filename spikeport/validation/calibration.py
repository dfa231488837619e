"""From a model and calibration data to a deployment that remembers both."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from affine_snn import Affine, Network
from affine_snn.compiled import serial_blas
from affine_snn.values import Floats
from hardware_profiles import Profile
from mapper import Deployment, Options, Source
from mapper.limits import check_network
from mapper.pipeline import FIT_SAMPLES, Judge, map_network
from mapper.timing import measure_window
from simulator import Chip, simulate
from spikeport.errors import InputError
from spikeport.files.data import Columns, load_data
from spikeport.files.samples import Data, Samples, sample_hashes
from spikeport.progress import progress

# A chunk holds about this many spike times or features.
_CHUNK_VALUES = 2_000_000
# Mapping sees a fresh instance every few samples, so that it cannot learn any one's mismatch.
_SAMPLES_PER_INSTANCE = 8
_MAPPING_STREAM = 1
# Trials that calibrate a chip are numbered apart from those that score it.
_CALIBRATION_TRIALS = 2**40


def chunk_size(network: Network, neurons: int = 0) -> int:
    width = max(network.n_features, network.level_slices[-1].stop, neurons)
    return max(16, _CHUNK_VALUES // width)


def calibration_samples(source: Any, network: Network, target: Columns) -> Samples:
    """The training split of `--calibration`, or all of it."""
    if source is None:
        raise InputError("Mapping needs calibration data, such as the training inputs.")
    data = load_data(source, target, optional_target=True)
    return (data.train or data.test).for_features(network.n_features)


def split(
    data: Data, calibration: Any, network: Network, target: Columns, seed: int
) -> tuple[Samples, Samples]:
    """The samples to calibrate on, and those to score."""
    test = data.test.for_features(network.n_features)
    if calibration is not None:
        return calibration_samples(calibration, network, target), test
    if data.train is not None:
        return data.train.for_features(network.n_features), test
    if len(test) < 2:
        raise InputError(
            f"{test.name} has 1 sample, and none to spare for calibration. Give --calibration."
        )
    order, held = np.random.default_rng(seed).permutation(len(test)), max(1, len(test) // 5)
    name = f"a held-out fifth of {test.name} (seed {seed})"
    return test.subset(np.sort(order[:held]), name), test.subset(np.sort(order[held:]))


class Calibration:
    """One pass over the calibration samples, which any number of mappings can then use."""

    def __init__(self, network: Network, samples: Samples, options: Options) -> None:
        self.network, self.name = network, samples.name
        self.hashes: list[Any] = []
        self.low, self.high = np.inf, -np.inf
        chunks = self._noting(samples)
        self.window = options.window or measure_window(network, chunks)
        for _ in chunks:  # with a given window, the hashes are still to be taken
            pass
        self.rows = fit_rows(samples, network, options.seed)

    def _noting(self, samples: Samples) -> Iterator[Floats]:
        with progress("Calibrating", len(samples)) as advance:
            for _, rows in samples.chunks(chunk_size(self.network)):
                self.hashes.append(sample_hashes(rows))
                self.low, self.high = min(self.low, rows.min()), max(self.high, rows.max())
                yield rows
                advance(len(rows))

    def deploy(self, profile: Profile, options: Options) -> Deployment:
        return self.deploy_as(checked_profile(self.network, profile, options), options)

    def deploy_as(
        self,
        profile: Profile,
        options: Options,
        as_run: Callable[[Deployment], Deployment] = lambda own: own,
        plain_weights: bool = False,
    ) -> Deployment:
        """`profile` has the options applied. `as_run` changes a deployment before each run."""

        def run(deployment: Deployment, rows: Floats) -> Floats:
            return _on_fresh_instances(as_run(deployment), rows, options.seed)

        given = (self.network, profile, self.window, self.rows, options)
        found = map_network(*given, run, progress, plain_weights)
        source = Source(
            network=self.network,
            options=options,
            calibration=self.name,
            sample_hashes=np.sort(np.concatenate(self.hashes)),
            input_range=(float(self.low), float(self.high)),
            passes=found.passes,
        )
        return as_run(replace(found.deployment, source=source))


def checked_profile(network: Network, profile: Profile, options: Options) -> Profile:
    """The profile under the options; refuses at once a network that cannot fit."""
    profile = options.applied_to(profile)
    check_network(network, profile)
    return profile


def fit_rows(samples: Samples, network: Network, seed: int) -> Floats:
    count = min(FIT_SAMPLES, 8 * chunk_size(network))
    return samples.rows(np.random.default_rng(seed).permutation(len(samples))[:count])


@serial_blas()
def for_chip(deployment: Deployment, rows: Floats, chip: Chip) -> Affine:
    """Refit the decoder to one instance, as a user who has the chip at hand could."""
    assert deployment.source is not None

    def run(deployment: Deployment, rows: Floats) -> Floats:
        return _decoder_inputs(deployment, rows, chip, _CALIBRATION_TRIALS)

    judge = Judge(deployment.source.network, rows, run)
    return judge.with_best_decoder(deployment).deployment.decoder


def _on_fresh_instances(deployment: Deployment, rows: Floats, seed: int) -> Floats:
    noisy = deployment.profile.noise.random
    size = _SAMPLES_PER_INSTANCE if noisy else max(16, _CHUNK_VALUES // deployment.n_total)
    deployment, parts = deployment.without_source(), []
    with progress("Trying the mapping", len(rows)) as advance:
        for index, start in enumerate(range(0, len(rows), size)):
            chip = Chip(seed, index, _MAPPING_STREAM)
            parts.append(_decoder_inputs(deployment, rows[start : start + size], chip, 0))
            advance(len(parts[-1]))
    return np.concatenate(parts)


def _decoder_inputs(deployment: Deployment, rows: Floats, chip: Chip, trial: int) -> Floats:
    recording = simulate(deployment, rows, chip=chip, first_trial=trial)
    return deployment.decoder_inputs(recording.shift, recording.chip_times)
