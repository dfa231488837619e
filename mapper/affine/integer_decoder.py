"""A decoder of small integers that keeps a set of labels, after Maass's Theorem 2.1.

"Class c beats class k on this sample" is linear in the decoder. So we round the decoder, and
let a linear program find the least change that wins back the labels which that lost.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mapper.deployment.coding import Coding
from mapper.deployment.host import Host
from mapper.errors import MappingError
from mapper.fitting.rounding import with_free_bias
from snn_base.values import Floats, Ints, Value
from snn_models.model import Model

MAX_BITS = 24
# Where the profile has no grid of its own, the host counts this many ticks per window.
TICKS = 2**16
_ROUNDS = 12
# With more lost labels than this, another bit is a better cure than a large program.
_MOST_REPAIRS = 150


@dataclass(frozen=True, eq=False, repr=False)
class IntegerDecoder(Value):
    """The label is the first largest entry of `weight` · ticks + `bias`.

    The ticks are the output spikes on the chip's clock, with `silent_ticks` for any later or
    missing one, and last the shift that the host took off the inputs, over `tick`, rounded.
    """

    weight: Ints
    """[class, output neuron + 1] whole numbers."""
    bias: Ints
    """[class] whole numbers."""
    bits: int
    """The bits of a weight, with its sign."""
    accumulator_bits: int
    """Enough bits for every partial sum on the calibration samples."""
    tick: float
    """The length of a tick, in the model's time."""
    silent_ticks: Ints
    """What each output neuron counts as if it is late or silent."""
    samples: int
    """The number of calibration samples whose labels it keeps."""

    def labels(self, ticks: Ints) -> Ints:
        """Each sample's class, from what `decoder_ticks` returns."""
        return np.argmax(ticks @ self.weight.T + self.bias, axis=1)

    def __repr__(self) -> str:
        return f"IntegerDecoder({self.bits} bits, keeps the labels of {self.samples:,} samples)"


def model_tick(coding: Coding) -> float:
    return coding.clock.tick / coding.time_scale if coding.clock.tick else coding.window / TICKS


def _lag_ticks(coding: Coding) -> Floats:
    return coding.lags[coding.outputs] / coding.time_scale / model_tick(coding)


def _silent_ticks(coding: Coding) -> Ints:
    return np.rint(coding.window / model_tick(coding) + _lag_ticks(coding)).astype(int)


def host_ticks(coding: Coding, shift: Floats, chip_times: Floats) -> Ints:
    """What an `IntegerDecoder` reads, [sample, output neuron + 1]."""
    tick = model_tick(coding)
    spikes = np.rint(chip_times[:, coding.outputs] / coding.time_scale / tick)
    ticks = np.column_stack([np.minimum(spikes, _silent_ticks(coding)), np.rint(shift / tick)])
    if np.abs(ticks).max() >= 2**31:
        raise MappingError(
            f"A sample's earliest input is {np.abs(ticks).max():.3g} ticks from 0; the limit is "
            "2^31. Take the common offset out of the encoder's bias."
        )
    return ticks.astype(np.int32)


def check_classifier(model: Model) -> None:
    if model.signed or model.takes_spikes or getattr(model, "horizon", None):
        raise MappingError(
            "An integer decoder needs positive weights, and inputs that are never silent. Use the "
            "network's own decoder."
        )
    if model.rule.thresholds is not None or model.clip:
        what = "has one output" if model.n_outputs == 1 else "decides by a threshold"
        what = "clips its outputs" if model.clip else what
        raise MappingError(
            f"An integer decoder keeps labels, and this network {what}. Use its own decoder."
        )


def fit_integer_decoder(
    host: Host, ticks: Ints, labels: Ints, widths: range, advance: Callable[[int], None]
) -> IntegerDecoder:
    """The first of the `widths`, in bits, for which we find one that keeps all `labels`."""
    tick, matrix = model_tick(host.coding), host.decoder.weight
    weight = tick * np.column_stack([matrix, matrix.sum(axis=1)])
    bias = host.decoder.bias - weight[:, :-1] @ _lag_ticks(host.coding)
    # What all classes share decides nothing, so it need not take up range.
    weight -= (weight.max(axis=0) + weight.min(axis=0)) / 2
    centre = np.rint(ticks.mean(axis=0))
    features: Floats = np.column_stack([ticks - centre.astype(np.float64), np.ones(len(ticks))])
    real = np.column_stack([weight, bias + weight @ centre]) / (np.abs(weight).max() or 1)
    for bits in widths:
        limit = 2 ** (bits - 1) - 1
        found = _repaired(_rounded(real * limit, features), features, labels, limit)
        advance(1)
        if found is not None:
            whole = found[:, :-1].astype(np.int64)
            offsets = found[:, -1].astype(np.int64) - whole @ centre.astype(np.int64)
            reach = int((np.abs(whole) @ np.abs(ticks).max(axis=0) + np.abs(offsets)).max())
            parts = (tick, _silent_ticks(host.coding), len(labels))
            decoder = IntegerDecoder(whole, offsets, bits, reach.bit_length() + 1, *parts)
            if np.array_equal(decoder.labels(ticks), labels):
                return decoder
    remedy = "Allow more bits"
    if widths[-1] == MAX_BITS:
        remedy = "Rounding the host's shift to a tick can make that impossible. Map with more steps"
    raise MappingError(
        f"No decoder of {widths[-1]} bits was found that keeps all {len(labels):,} calibration "
        f"labels. {remedy}, or calibrate on fewer samples."
    )


def _rounded(real: Floats, features: Floats) -> Floats:
    """Round the columns in order, so that the bias, which is last, takes what is left."""
    gram = (features.T @ features)[::-1, ::-1]
    gram += np.diag(np.diag(gram) * 1e-3 + 1e-3)
    limit = np.rint(np.abs(real[:, :-1]).max())
    factor = np.linalg.cholesky(gram).T.astype(np.float64)
    return np.rint(with_free_bias(factor, real.T[::-1], limit)[::-1].T)


def _repaired(start: Floats, features: Floats, labels: Ints, limit: int) -> Floats | None:
    """Each round holds the pairs of sample and rival that any round lost, by a wider margin."""
    found, margins = start, dict[tuple[int, int], float]()
    for _ in range(_ROUNDS):
        scores = features @ found.T
        rivals = scores.argmax(axis=1)
        lost = np.flatnonzero(rivals != labels)
        if not len(lost):
            return found
        if len(lost) > _MOST_REPAIRS:
            return None
        for pair in zip(lost.tolist(), rivals[lost].tolist(), strict=True):
            missed = scores[pair] - scores[pair[0], labels[pair[0]]]
            margins[pair] = 2 * margins[pair] + missed if pair in margins else 1.0
        change = _least_change(found, features, labels, margins, limit)
        if change is None:
            return None
        found = found + np.rint(change)
    return None


def _least_change(
    decoder: Floats,
    features: Floats,
    labels: Ints,
    margins: dict[tuple[int, int], float],
    limit: int,
) -> Floats | None:
    from scipy import sparse
    from scipy.optimize import linprog

    samples, rivals = np.array(list(margins)).T
    classes = np.eye(len(decoder))
    signs = classes[labels[samples]] - classes[rivals]
    leads = sparse.hstack([sparse.csr_array(sign[:, None] * features[samples]) for sign in signs.T])
    # A change costs what it moves the scores of all samples by.
    costs = np.tile(np.sqrt(np.mean(features**2, axis=0)) + 1e-3, 2 * len(decoder))
    room = np.append(np.full(features.shape[1] - 1, limit), np.inf)
    highest = np.concatenate([(room - decoder).ravel(), (room + decoder).ravel()])
    solved = linprog(
        costs,
        sparse.hstack([-leads, leads]),
        leads @ decoder.ravel() - list(margins.values()),
        bounds=np.column_stack([np.zeros(len(highest)), highest]),
        method="highs",
    )
    return np.subtract(*np.split(solved.x, 2)).reshape(decoder.shape) if solved.success else None
