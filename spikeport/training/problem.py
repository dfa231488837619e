"""The data of a training run: split, scaled, and served as tensors."""

import hashlib
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from snn_base.rows import extremes, labels_of, sample_hashes
from snn_base.spike_times import earliest
from snn_base.values import Floats, Ints
from snn_models import Affine, Network
from snn_models.origin import Names, TrainingRecord, among
from spikeport.data.labels import names_in, names_of_numbers, numbered_as
from spikeport.data.samples import Data, Samples
from spikeport.data.tasks import settle_task
from spikeport.errors import InputError, warn
from spikeport.training.module import centres_by_default, is_centred
from spikeport.training.outputs import SURELY_CLASSES, output_count
from spikeport.training.result import Score
from spikeport.training.scaling import Scaling
from spikeport.training.settings import MANY_FEATURES, Settings

_MOST_VALIDATION = 5000
_CHUNK_VALUES = 2_000_000


class Problem:
    def __init__(
        self, data: Data, task: str | None, settings: Settings, start: Network | None
    ) -> None:
        share, seed = settings.validation_share, settings.seed
        data = data if start else _with_numbered_classes(data, task)
        self.test = data.test if data.train else None
        self.train, self.validation = _split(data, share, seed)
        self.features = start.n_features if start else self.train.n_features
        targets = self._checked_targets()
        self._earlier = start.training if start else None
        self._chunk_rows = max(1, _CHUNK_VALUES // self.features)
        warn(self.train.warnings)
        if task is None and self._earlier:
            task = self._earlier.task
        if self.train.class_names:
            task = "classify"
        self.outputs = start.decoder.n_out if start else output_count(task, targets, self.train)
        self.task = settle_task(task, targets, self.outputs, self.train.name)
        for samples in (self.validation, self.test):
            if samples is not None and samples.y is not None:
                settle_task(self.task, samples.targets, self.outputs, samples.name)
        ranges = self._survey(targets)
        self._warn_of_overlap()
        self._inputs, self._targets = Scaling.none(self.features), Scaling.none(self.outputs)
        # A sensor's clock often runs on from one sample to the next.
        running = 0 < 2 * self._longest_span < ranges[1].max() - ranges[0].min()
        self._from_first_spike = running and _centred(settings, start)
        if start is None:
            self._inputs = self._input_scaling(settings.encoder, seed, *ranges)
            if self.task == "regress":
                self._targets = Scaling.of_targets(targets)
        self._all_targets = {
            split: split.targets for split in (self.train, self.validation) if split
        }

    def _input_scaling(self, encoder: str, seed: int, low: Floats, high: Floats) -> Scaling:
        if low.min() == np.inf:
            raise InputError(f"{self.train.name} has no spike at all; check its time column.")
        if self._from_first_spike:
            return Scaling.of_times(np.zeros(len(low)), np.array([self._longest_span]))
        if encoder == "none":
            return Scaling.of_times(low, high)
        some = np.random.default_rng(seed).permutation(len(self.train))
        rows = self.train.rows(some[: 4 * _CHUNK_VALUES // self.features])
        return (Scaling.of_features if encoder == "dense" else Scaling.to_unit_range)(
            rows, low, high
        )

    @property
    def time_unit(self) -> float:
        """What 1 is in the model's time, for the module that is trained."""
        return float(self._inputs.scale[0]) if self.train.spike_times else 1.0

    def _checked_targets(self) -> Floats:
        for samples in (self.train, self.validation, self.test):
            if samples is not None:
                samples.for_features(self.features)
        for samples in (self.train, self.validation):
            if samples is not None and samples.y is None:
                raise InputError(
                    f"{samples.name} has no targets. Give y in an .npz file, or a label column or "
                    "--target in a CSV file."
                )
        targets = self.train.targets
        assert targets is not None
        return targets

    def batch(
        self, samples: Samples, positions: Ints, device: torch.device, shift: int = 0
    ) -> tuple[Tensor, Tensor]:
        rows, targets = samples.rows(positions), self._all_targets[samples]
        assert targets is not None
        rows = rows - earliest(rows)[:, None] if self._from_first_spike else rows
        x = self._inputs(_shifted(rows, self.image_shape(), shift) if shift else rows)
        if self.task == "classify":
            y = torch.from_numpy(labels_of(targets[positions]))
        else:
            y = torch.from_numpy(self._targets(targets[positions])).float()
        return torch.from_numpy(x).float().to(device), y.to(device)

    def image_shape(self) -> tuple[int, int]:
        if self.train.x.ndim == 3:
            return self.train.x.shape[1], self.train.x.shape[2]
        side = math.isqrt(self.features)
        if side * side != self.features or self.features < MANY_FEATURES:
            raise InputError(
                f"--shift moves images, but the {self.features} features are not a square image. "
                "Give x the shape [sample, height, width], or leave the flag out."
            )
        return side, side

    def squared_errors(self, outputs: Tensor, y: Tensor) -> Tensor:
        """In the targets' own units."""
        return ((outputs - y) * outputs.new_tensor(self._targets.scale)).square().mean(dim=1)

    def error(self, outputs: Floats, samples: Samples) -> float:
        """The share of wrong labels, or the mean squared error."""
        targets = samples.targets
        assert targets is not None
        if self.task == "classify":
            return float(np.mean(outputs.argmax(axis=1) != labels_of(targets)))
        return float(np.mean((outputs - targets) ** 2))

    def unscaled(self, network: Network) -> Network:
        """The network that takes and gives values in the user's units."""
        if network.takes_spikes:
            network = _in_the_data_time(network, self._inputs.centre[0], self.time_unit)
        encoder = network.encoder if network.takes_spikes else self._inputs.before(network.encoder)
        scaled, scale = network.decoder, self._targets.scale
        decoder = Affine(scaled.weight * scale[:, None], scaled.bias * scale + self._targets.centre)
        return replace(network, encoder=encoder, decoder=decoder)

    @property
    def scaling_digest(self) -> str:
        """An unfinished run's weights only make sense under the scaling that it began with."""
        scales = np.concatenate([self._inputs.scale, self._targets.scale])
        return hashlib.sha256(scales.data).hexdigest()

    def record(self, score: Score | None, settings: dict[str, Any]) -> TrainingRecord:
        """What the trained network remembers; `score` is on the validation samples."""
        earlier, classify = self._earlier, self.task == "classify"
        return TrainingRecord(
            sample_hashes=self._seen,
            task=self.task,
            columns=self.train.columns or (earlier.columns if earlier else None),
            target_columns=self.train.target_columns,
            class_names=self._class_names() if classify else None,
            validation_score=None if score is None else score.accuracy if classify else score.mse,
            validation_samples=score.samples if score else 0,
            settings=settings | {"task": self.task, "data": self._whole_digest},
        )

    def _class_names(self) -> Names:
        """One-hot columns name their classes; labels are their own names."""
        if self.train.class_names:
            return self.train.class_names
        one_hot = self.train.target_columns or ()
        if self.train.columns and len(one_hot) == self.outputs:
            return one_hot
        return tuple(map(str, range(self.outputs)))

    def _survey(self, targets: Floats) -> tuple[Floats, Floats]:
        """One pass that checks and hashes the training data; returns each feature's range."""
        digest, hashes = hashlib.sha256(np.ascontiguousarray(targets).data), []
        low, high = np.full(self.features, np.inf), np.full(self.features, -np.inf)
        self._longest_span = 0.0
        for _, rows in self.train.chunks(self._chunk_rows):
            digest.update(np.ascontiguousarray(rows, np.float32).data)
            hashes.append(sample_hashes(rows))
            least, largest = extremes(rows, axis=0)
            low, high = np.minimum(low, least), np.maximum(high, largest)
            if self.train.spike_times:
                first, last = extremes(rows)
                self._longest_span = max(self._longest_span, (last - first).max())
        # The validation samples choose the epoch, so they count as seen.
        hashes += [self._hashes(self.validation)] if self.validation else []
        self._whole_digest = self._unordered_digest(np.concatenate(hashes), targets)
        hashes += [self._earlier.sample_hashes] if self._earlier else []
        self.digest, self._seen = digest.hexdigest(), np.unique(np.concatenate(hashes))
        return low, high

    def _unordered_digest(self, hashes: Ints, targets: Floats) -> str:
        """Of the samples with their targets, whichever of them the seed has held out."""
        if self.validation and (held := self.validation.targets) is not None:
            targets = np.concatenate([targets, held])
        pairs = np.sort(hashes[: len(targets)] + sample_hashes(targets))
        return hashlib.sha256(pairs.data).hexdigest()[:12]

    def _hashes(self, samples: Samples) -> Ints:
        return np.concatenate([sample_hashes(rows) for _, rows in samples.chunks(self._chunk_rows)])

    def _warn_of_overlap(self) -> None:
        if self.test and (seen := int(among(self._hashes(self.test), self._seen).sum())):
            overlap = (
                f"{seen:,} of the {len(self.test):,} samples of {self.test.name} are also training "
                "samples, so the test score may be too good. Remove them from one of the splits."
            )
            warn([overlap])


def _centred(settings: Settings, start: Network | None) -> bool:
    """Whether the outputs stay the same when all of a sample's spikes come later."""
    if start is not None:
        return is_centred(start.decoder)
    return centres_by_default(settings.recipe, settings.hidden[-1] if settings.hidden else 2)


def _in_the_data_time(network: Network, start: float, unit: float) -> Network:
    """The same network for times t = start + unit · s, where it was trained on s."""
    levels = tuple(
        replace(level, weights=level.weights / unit, delays=level.all_delays * unit)
        for level in network.levels
    )
    weight = network.decoder.weight / unit
    decoder = Affine(weight, network.decoder.bias - start * weight.sum(axis=1))
    return replace(network, levels=levels, decoder=decoder, horizon=unit * (network.horizon or 0))


def _with_numbered_classes(data: Data, task: str | None) -> Data:
    """Text labels, and classes that count from 1 or from below 0, become the numbers of outputs."""
    splits = [split for split in vars(data).values() if split and split.y is not None]
    names, train = names_in(splits), data.train or data.test
    if names and task == "regress":
        raise InputError(
            f"{train.name} has text labels, so --task regress cannot be; leave it out."
        )
    if names is None and train.targets is not None and train.targets.shape[1] == 1:
        labels = np.unique(np.concatenate([np.ravel(split.y) for split in splits]))
        classes = task == "classify" or (task is None and len(labels) <= SURELY_CLASSES)
        if classes and labels[0] < 0 and np.isfinite(labels).all() and not (labels % 1).any():
            names = names_of_numbers(labels)
        elif labels[0] == 1 and (outputs := output_count(task, train.targets, train)) > 2:
            names = tuple(map(str, range(1, outputs)))
    return Data(*(split and numbered_as(split, names) for split in vars(data).values()))


def _split(data: Data, share: float | None, seed: int) -> tuple[Samples, Samples | None]:
    train = data.train or data.test
    if share is None and data.validation is not None:
        return train, data.validation
    held = min(len(train) // 10, _MOST_VALIDATION) if share is None else int(share * len(train))
    if not held:
        return train, None
    order = np.random.default_rng(seed).permutation(len(train))
    return train.subset(np.sort(order[held:])), train.subset(np.sort(order[:held]))


def _shifted(rows: Floats, shape: tuple[int, int], most: int) -> Floats:
    """Each image moved by up to `most` pixels each way; the edge pixels fill the gap."""
    moves = torch.randint(-most, most + 1, (2, len(rows), 1)).numpy()
    down, across = (np.clip(np.arange(n) + m, 0, n - 1) for n, m in zip(shape, moves, strict=True))
    pixels = (down[:, :, None] * shape[1] + across[:, None, :]).reshape(len(rows), -1)
    return np.take_along_axis(rows, pixels, axis=1)
