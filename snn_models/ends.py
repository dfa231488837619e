"""The encoder and decoder (Definition 8)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from snn_base.capacity import check_memory
from snn_base.head import Head
from snn_base.projections import Sparse
from snn_base.values import Floats, Ints, NetworkError, Value, frozen_floats, real_array

_SPARSE_FILL = 0.1
_SMALL_MATRIX = 1 << 20  # entries, up to which zeros cost too little to be left out


@dataclass(frozen=True, eq=False)
class Affine(Value):
    """x ↦ weight · x + bias, with `weight` stored [out, in]."""

    weight: Floats
    bias: Floats

    takes_spikes = False

    def __post_init__(self) -> None:
        weight = frozen_floats(self.weight, "weight", 2)
        bias = frozen_floats(self.bias, "bias", 1)
        if weight.size == 0:
            raise NetworkError(f"weight has shape {weight.shape}; it must not be empty.")
        if len(bias) != len(weight):
            raise NetworkError(
                f"bias has {len(bias)} entries, but the weight has {len(weight)} rows. "
                "Matrices are [out, in], as in torch.nn.Linear."
            )
        self._set(weight=weight, bias=bias)

    @classmethod
    def of(cls, source: Any, name: str) -> "Affine":
        """From a (weight, bias) pair, or anything with those attributes, such as `nn.Linear`."""
        parts = (source.weight, source.bias) if hasattr(source, "weight") else source
        if not isinstance(parts, tuple | list) or len(parts) != 2:
            raise NetworkError(f"{name} must be a (weight, bias) pair or a torch.nn.Linear.")
        try:
            weight = frozen_floats(parts[0], "weight", 2)
            return cls(weight, np.zeros(len(weight)) if parts[1] is None else parts[1])
        except NetworkError as error:
            raise NetworkError(f"{name}.{error}") from None

    @classmethod
    def identity(cls, size: int) -> "Affine":
        return cls(np.eye(size), np.zeros(size))

    @property
    def n_in(self) -> int:
        return self.weight.shape[1]

    @property
    def n_out(self) -> int:
        return self.weight.shape[0]

    @property
    def macs(self) -> int:
        return self.weight.size

    @property
    def matrix(self) -> Any:
        """The weights as they are held, for arithmetic that a SciPy array can do as well."""
        return self.weight

    def __call__(self, x: Floats) -> Floats:
        result = x @ self.weight.T
        result += self.bias
        return result

    def reach(self, radius: float) -> Floats:
        """How far each output can move if each input moves by at most `radius`."""
        return radius * np.abs(self.weight).sum(axis=1)

    def by_structure(self) -> "Affine | SparseAffine":
        """The same map, with its zeros left out if nearly all entries are zero."""
        counts = np.count_nonzero(self.weight, axis=1)
        few = counts.max() <= 1 < self.n_in or counts.mean() <= _SPARSE_FILL * self.n_in
        return SparseAffine(Sparse.from_matrix(self.weight), self.bias, self.n_in) if few else self


@dataclass(frozen=True, eq=False)
class SparseAffine(Value):
    """An affine map that is stored, counted and run by its non-zero `entries` alone."""

    entries: Sparse
    bias: Floats
    n_in: int
    takes_spikes: bool = False  # the features are spike times, and `inf` is silence

    def __post_init__(self) -> None:
        self._set(bias=frozen_floats(self.bias, "bias", 1), n_in=int(self.n_in))
        passes_on = (self.entries.fan_in == 1).all() and (self.entries.weights > 0).all()
        if self.takes_spikes and not passes_on:
            raise NetworkError(
                "An encoder of spike times must pass each on, with a positive scale."
            )
        if self.entries.size != self.n_out or self.entries.sources.max(initial=0) >= self.n_in:
            raise NetworkError(f"The entries do not map {self.n_in} features to {self.n_out}.")

    @classmethod
    def scaling(cls, scales: Floats, bias: Floats, features: Ints | None = None) -> "SparseAffine":
        """Each output is one of the `features`, by default its own, times a scale."""
        features = np.arange(len(scales)) if features is None else features
        entries = Sparse(np.arange(len(scales) + 1), features, scales)
        kept = entries.keeping(entries.weights != 0, entries.weights)
        return cls(kept, bias, int(features.max()) + 1)

    @classmethod
    def of_spikes(cls, count: int) -> "SparseAffine":
        return replace(cls.scaling(np.ones(count), np.zeros(count)), takes_spikes=True)

    @property
    def n_out(self) -> int:
        return len(self.bias)

    @property
    def macs(self) -> int:
        return len(self.entries.weights)

    @property
    def matrix(self) -> Any:
        return self.entries.matrix(self.n_in)

    @property
    def weight(self) -> Floats:
        """The whole [out, in] matrix. Its users need room for a copy too."""
        if (size := self.n_out * self.n_in) > _SMALL_MATRIX:
            check_memory(f"The host's matrix of {self.n_out:,} × {self.n_in:,} weights", 16 * size)
        return self.matrix.toarray()

    def __call__(self, x: Floats) -> Floats:
        if (self.entries.fan_in == 1).all():
            in_order = np.array_equal(sources := self.entries.sources, np.arange(x.shape[-1]))
            taken = x if in_order else x.take(sources, axis=-1)
            result = np.multiply(taken, self.entries.weights, order="C")
        else:
            result = np.ascontiguousarray((self.matrix @ x.reshape(-1, x.shape[-1]).T).T)
            result = result.reshape(*x.shape[:-1], self.n_out)
        result += self.bias
        return result

    def reach(self, radius: float) -> Floats:
        return radius * abs(self.matrix).sum(axis=1)

    def by_structure(self) -> "SparseAffine":
        return self


Encoder = Affine | SparseAffine


def decoder_of(matrix: Any, bias: Floats) -> Any:
    """A wide level's SciPy array stays sparse, since the whole matrix would be its square."""
    if isinstance(matrix, np.ndarray):
        return Affine(matrix, bias)
    size = matrix.shape[0] * matrix.shape[1]
    if size > _SMALL_MATRIX and matrix.nnz <= _SPARSE_FILL * size:
        return SparseAffine(Sparse.from_matrix(matrix), bias, matrix.shape[1])
    return Affine(matrix.toarray(), bias)


def check_head(head: Head, decoder: Affine) -> None:
    if head != Head() and not head.fits(decoder.n_out):
        raise NetworkError(f"The head or its classes do not fit {decoder.n_out} decoded values.")


def clipped(outputs: Floats, clip: tuple[float, float] | None) -> Floats:
    """The clipped realisation (Definition 10)."""
    return outputs if clip is None else np.clip(outputs, *clip)


def check_outputs(outputs: Ints, decoder: Affine, first: int, stop: int) -> None:
    """The decoder must read distinct spiking neurons, which lie from `first` up to `stop`."""
    if len(outputs) != decoder.n_in:
        raise NetworkError(
            f"decoder.weight has shape {decoder.matrix.shape}, but there are {len(outputs)} output "
            "neurons. Matrices are [out, in], as in torch.nn.Linear."
        )
    check_neurons(outputs, first, stop)


def check_neurons(outputs: Ints, first: int, stop: int) -> None:
    if outputs.min() < first or outputs.max() >= stop or len(np.unique(outputs)) < len(outputs):
        raise NetworkError(f"outputs must be distinct spiking neurons, from {first} to {stop - 1}.")


def checked_clip(clip: Any) -> tuple[float, float] | None:
    if clip is None:
        return None
    ends = real_array(clip, "clip")
    if ends.shape != (2,) or not -np.inf < ends[0] <= ends[1] < np.inf:
        raise NetworkError(f"clip is {ends.tolist()}; it must be a finite interval (low, high).")
    return float(ends[0]), float(ends[1])
