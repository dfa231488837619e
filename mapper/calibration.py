"""From a model and calibration samples to a deployment that remembers both."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from hardware_profiles import Profile
from mapper.deployment.coding import Coding
from mapper.deployment.deployment import Deployment, Source
from mapper.deployment.running import Runner
from mapper.effects import Effects
from mapper.errors import CalibrationError, DoesNotFitError, MappingError
from mapper.finetuning.tuner import Aims, Tuner
from mapper.fitting.decoder import AnalyticTargets, Mapping
from mapper.options import Options
from mapper.pipeline import FIT_SAMPLES, Mapper, Memory, well_placed
from mapper.placement.limits import check_network
from mapper.placement.time_constants import check_time_constants
from mapper.survey import MOST_OUTSIDE, Survey
from simulator import Chip
from snn_base.background import started
from snn_base.compiled import serial_blas
from snn_base.progress import progress
from snn_base.rows import extremes, sample_hashes
from snn_base.values import Floats, Ints, Mask
from snn_models import Affine
from snn_models.model import Model
from snn_models.origin import Names, Task

_FIT_VALUES, _TRIED_SAMPLES = 2_000_000, 500
# Trials that calibrate a chip are numbered apart from those that score it.
_CALIBRATION_TRIALS = 2**40


class Samples(Protocol):
    """Calibration data, which is turned into [sample, feature] rows a part at a time."""

    @property
    def name(self) -> str: ...
    @property
    def columns(self) -> Names | None: ...
    @property
    def targets(self) -> Floats | None: ...
    def __len__(self) -> int: ...
    def rows(self, part: Any = ...) -> Floats: ...
    def chunks(self, size: int) -> Iterator[tuple[slice, Floats]]: ...
    def chunk_size(self, network: Any, neurons: int = 0) -> int: ...
    def numbers_of(self) -> Ints: ...
    def subset(self, positions: Any) -> Self: ...


class Calibration(ABC):
    """One pass over the calibration samples, which any number of mappings can then use.

    Each kind of model has its own, and `mapper.kinds` says which.
    """

    MAPPER: ClassVar[type[Mapper]]
    makes_up_for_thresholds: ClassVar[bool] = False  # of one recorded chip
    fixed_options: ClassVar[tuple[str, ...]] = ()  # which the model or its data settle
    streams: ClassVar[bool] = False  # on some chips

    def __init__(
        self, network: Model, samples: Samples, options: Options, task: Task | None
    ) -> None:
        """`task` is `None` unless the user or the targets say which it is."""
        self.network, self.samples, self.task, parts = network, samples, task, []
        with progress("Calibrating", len(samples)) as advance:
            for _, rows in samples.chunks(self._chunk_size()):
                parts.append(self._noted(rows))
                advance(len(rows))
        hashes, lows, highs = map(np.concatenate, zip(*parts, strict=True))
        self.hashes, heard = np.sort(hashes), lows < np.inf
        if not heard.any():
            raise CalibrationError(
                f"{samples.name} has no spike at all; calibrate on samples with spikes."
            )
        self.lows, self.highs = lows[heard], highs[heard]
        order = np.random.default_rng(options.seed).permutation(len(samples))
        self.fitted = order[: self._fit_count()]
        self.rows, self.memory = samples.rows(self.fitted), Memory()
        self._surveys: dict[Hashable, Survey] = {}

    @classmethod
    def check(cls, network: Any, profile: Profile) -> None:
        """Refuse at once a network that cannot fit."""
        check_network(network, profile)

    @classmethod
    def why_not_streamed(cls, profile: Profile) -> str | None:
        return (
            "--stream applies to ReLU networks, whose levels take turns. All neurons of this "
            "network work for the whole sample, so the next cannot start sooner. Leave it out."
        )

    @classmethod
    def why_not_finetuned(cls, profile: Profile) -> str | None:
        """A kind that has a `tuner` returns `None` for the chips on which it gains."""
        return (
            "finetune applies to affine and spike-train networks. A ReLU network gained little "
            "from it, since mapping already fits its weights and ranges to the chip. Use more "
            "--steps, or `spikeport tune` to find the fewest that keep its answers."
        )

    def tuner(self, deployment: Deployment, aims: Aims) -> Tuner:
        """What trains the deployment further from its chip's spikes."""
        raise MappingError(Calibration.why_not_finetuned(deployment.profile))

    @classmethod
    def checked(cls, network: Any, profile: Profile, options: Options) -> Profile:
        """The profile under the options, unless the network cannot be mapped so."""
        profile = options.applied_to(profile)
        check_time_constants(profile, options)
        if options.stream and (reason := cls.why_not_streamed(profile)):
            raise (DoesNotFitError if cls.streams else MappingError)(reason)
        cls.check(network, profile)
        return profile

    def _chunk_size(self) -> int:
        return self.samples.chunk_size(self.network)

    def _noted(self, rows: Floats) -> tuple[Ints, Floats, Floats]:
        """Each sample's hash, and its least and largest value."""
        # Sequences build parts of themselves on first use, which two threads must not do.
        if not isinstance(rows, np.ndarray):
            return sample_hashes(rows), *extremes(self._see(rows))
        with started(lambda: sample_hashes(rows)) as hashes:
            lows, highs = extremes(self._see(rows))
            return hashes(), lows, highs

    def _see(self, rows: Floats) -> Floats:
        """Take note of each chunk. Returns the values whose range later samples must share."""
        return rows

    def _fit_count(self) -> int:
        widest = max(self.network.n_features, self.network.n_total)
        return min(FIT_SAMPLES, 8 * max(16, _FIT_VALUES // widest))

    def _best_window(self, mapper: Any) -> float:
        return 1.0

    def _best_deployment(self, mapper: Any, window: float) -> Deployment:
        return self.deploy_with(mapper, window)

    def _warnings(self, deployment: Deployment) -> tuple[str, ...]:
        return ()

    @abstractmethod
    def left_out(self, window: float) -> Mask:
        """[sample] those that would make the chip resolve all others poorly."""

    @abstractmethod
    def effects(self, deployment: Deployment, window_use: float) -> Effects:
        """The causes of its error. The scored samples need the share `window_use` of the window."""

    @classmethod
    def to_fit(cls, deployment: Deployment, rows: Floats) -> Mask:
        """Which of some further samples a decoder should be fitted to."""
        return np.ones(len(rows), dtype=bool)

    def deploy(
        self, profile: Profile, options: Options, decoder_per_chip: bool = False
    ) -> Deployment:
        return self.placed(self.draft(profile, options, decoder_per_chip))

    def placed(self, draft: Deployment) -> Deployment:
        return well_placed(draft, draft.known_source.options, self.rows)

    def draft(
        self, profile: Profile, options: Options, decoder_per_chip: bool = False
    ) -> Deployment:
        """It has the spikes of the deployment, but its cores are only filled in order."""
        profile = self.checked(self.network, profile, options)
        mapper = self.MAPPER(
            self.network, profile, options, decoder_per_chip=decoder_per_chip, memory=self.memory
        )
        return self._best_deployment(mapper, self._best_window(mapper))

    def deploy_with(self, mapper: Mapper, window: float, plain_weights: bool = False) -> Deployment:
        found = mapper.calibrated(window, self._rows_within(window), plain_weights)
        return mapper.as_run(self.with_source(found, mapper.options))

    def tried(self, deployment: Deployment) -> Any:
        """A few of the samples that the deployment was fitted to."""
        some = self.fitted[self._within(deployment.window)]
        count = min(_TRIED_SAMPLES, self.samples.chunk_size(self.network))
        return self.samples.subset(np.sort(some[:count]))

    @progress("Checking the calibration samples")
    def with_source(self, found: Mapping, options: Options) -> Deployment:
        low, high = np.quantile(self.lows, MOST_OUTSIDE), np.quantile(self.highs, 1 - MOST_OUTSIDE)
        deployment = found.deployment
        survey = self._survey(deployment.coding)
        source = Source(
            network=self.network,
            options=options,
            calibration=self.samples.name,
            sample_hashes=self.hashes,
            input_range=(float(self.lows.min()), float(self.highs.max())),
            usual_input_range=(float(low), float(high)),
            samples_outside=self.samples.numbers_of()[self.left_out(deployment.window)],
            passes=found.passes,
            fit_samples=found.fit_samples or None,
            weight_fit_samples=found.weight_fit_samples or None,
            warnings=(*self._warnings(deployment), *survey.warnings()),
            task=self.task,
            columns=self.samples.columns,
            **survey.remembered,
        )
        return replace(deployment, source=source)

    def _survey(self, coding: Coding) -> Survey:
        if (key := coding.analytic_key()) is None or key not in self._surveys:
            targets = self.samples.subset(self.fitted).targets
            most = self.samples.chunk_size(self.network)
            self._surveys[key] = Survey(self.network, coding, self.rows, targets, self.task, most)
        return self._surveys[key]

    def _within(self, window: float) -> Mask:
        """[fitted sample] Those that are cut off would bend the fits, and far more if extreme."""
        within = ~self.left_out(window)[self.fitted]
        return within if within.any() else ~within

    def _rows_within(self, window: float) -> Floats:
        return self.rows if (within := self._within(window)).all() else self.rows[within]

    @classmethod
    @serial_blas()
    def for_chip(cls, deployment: Deployment, rows: Floats, chip: Chip) -> Affine:
        """Refit the decoder to one instance, as a user who has the chip at hand could."""
        rows = rows[cls.to_fit(deployment, rows)]
        read = Runner(deployment).run(rows, chip, _CALIBRATION_TRIALS).decoder_inputs
        targets = AnalyticTargets(deployment.known_source.network, deployment.host, rows)
        return targets.with_best_decoder(deployment, read).deployment.host.decoder
