"""The data of a training run: split, scaled, and served as tensors."""

import hashlib
import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from affine_snn import Affine, Network
from affine_snn.values import Floats, Ints
from spikeport.errors import InputError
from spikeport.files.samples import Data, Samples
from spikeport.training.settings import MANY_FEATURES
from spikeport.validation.answers import check_labels, labels_of, settle_task

MAX_CLASSES = 10_000
_MOST_VALIDATION = 5000
_CHUNK_VALUES = 2_000_000


@dataclass(frozen=True)
class Scaling:
    """Training sees (values − centre) / scale; the encoder and decoder absorb this afterwards."""

    centre: Floats
    scale: Floats

    @classmethod
    def none(cls, size: int) -> "Scaling":
        return cls(np.zeros(size), np.ones(size))

    @classmethod
    def of(cls, values: Floats) -> "Scaling":
        spread = values.std(axis=0)
        if values.shape[1] >= MANY_FEATURES and values.max(axis=0).std() < values.max() / 2:
            # Pixels share a unit: a rarely lit one must not be blown up.
            spread[:] = math.sqrt(np.mean(spread**2))
        return cls(values.mean(axis=0), np.where(spread > 0, spread, 1.0))

    def __call__(self, values: Floats) -> Floats:
        return (values - self.centre) / self.scale


class Problem:
    def __init__(
        self, data: Data, task: str | None, share: float | None, seed: int, start: Network | None
    ) -> None:
        self.test = data.test if data.train else None
        self.train, self.validation = _split(data, share, seed)
        self.features = start.n_features if start else self.train.n_features
        targets = self._checked_targets()
        self.outputs = start.decoder.n_out if start else _outputs(task, targets, self.train.name)
        self.task = settle_task(task, targets, self.outputs, self.train.name)
        for samples in (self.validation, self.test):
            if samples is not None and samples.y is not None:
                settle_task(self.task, samples.targets, self.outputs, samples.name)
        self._inputs, self._targets = Scaling.none(self.features), Scaling.none(self.outputs)
        if start is None:
            some = np.random.default_rng(seed).permutation(len(self.train))
            self._inputs = Scaling.of(self.train.rows(some[: 4 * _CHUNK_VALUES // self.features]))
            if self.task == "regress":
                self._targets = Scaling.of(targets)
        self._all_targets = {own: own.targets for own in (self.train, self.validation) if own}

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

    def unscaled(self, network: Network) -> Network:
        """The network that takes and gives values in the user's units."""
        weight = network.encoder.weight / self._inputs.scale
        encoder = Affine(weight, network.encoder.bias - weight @ self._inputs.centre)
        own, scale = network.decoder, self._targets.scale
        decoder = Affine(own.weight * scale[:, None], own.bias * scale + self._targets.centre)
        return replace(network, encoder=encoder, decoder=decoder)

    def digest(self) -> str:
        """Of the training data, which this also checks from end to end."""
        digest = hashlib.sha256(np.ascontiguousarray(self._all_targets[self.train]).data)
        for _, rows in self.train.chunks(max(1, _CHUNK_VALUES // self.features)):
            digest.update(np.ascontiguousarray(rows, np.float32).data)
        return digest.hexdigest()


def _split(data: Data, share: float | None, seed: int) -> tuple[Samples, Samples | None]:
    train = data.train or data.test
    if share is None and data.validation is not None:
        return train, data.validation
    held = min(len(train) // 10, _MOST_VALIDATION) if share is None else int(share * len(train))
    if not held:
        return train, None
    order = np.random.default_rng(seed).permutation(len(train))
    return train.subset(np.sort(order[held:])), train.subset(np.sort(order[:held]))


def _outputs(task: str | None, targets: Floats, name: str) -> int:
    if targets.shape[1] > 1 or task == "regress" or (targets % 1).any():
        return targets.shape[1]
    classes, present = max(int(targets.max()) + 1, 2), len(np.unique(targets))
    if classes > min(MAX_CLASSES, 2 * present + 8):
        raise InputError(
            f"{name} has labels up to {classes - 1}, but only {present} distinct ones. Number the "
            f"classes from 0 (at most {MAX_CLASSES:,}), or pass --task regress."
        )
    check_labels(targets, classes, name)
    return classes


def _shifted(rows: Floats, shape: tuple[int, int], most: int) -> Floats:
    """Each image moved by up to `most` pixels each way; the edge pixels fill the gap."""
    moves = torch.randint(-most, most + 1, (2, len(rows), 1)).numpy()
    down, across = (np.clip(np.arange(n) + m, 0, n - 1) for n, m in zip(shape, moves, strict=True))
    pixels = (down[:, :, None] * shape[1] + across[:, None, :]).reshape(len(rows), -1)
    return np.take_along_axis(rows, pixels, axis=1)
