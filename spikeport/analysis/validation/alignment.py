"""Whether a recording's samples are those that they are said to be."""

import numpy as np

from snn_base.values import Floats

# Another numbering must bring the recording this much nearer to the simulation. With few samples,
# chance can do much.
_NEARER, _NEARER_IF_FEW, _FEW = 0.5, 0.05, 10
_UNRELATED, _ENOUGH_TO_TELL = 0.3, 30


def best_offset(recorded: Floats, simulated: dict[int, Floats]) -> int:
    """The offset of the sample numbers at which the [sample, neuron] times clearly fit best."""
    if len(recorded) < 3:
        return 0
    misfits = {offset: _misfit(recorded, times) for offset, times in simulated.items()}
    best = min(misfits, key=misfits.__getitem__)
    factor = _NEARER if len(recorded) >= _FEW else _NEARER_IF_FEW
    return best if misfits[best] < factor * misfits[0] else 0


def correlated(recorded: Floats, simulated: Floats) -> bool | None:
    """Whether the times rise and fall together from sample to sample; `None` if we cannot tell."""
    theirs, ours = (times - times.mean(axis=0) for times in (recorded, simulated))
    size = np.linalg.norm(theirs) * np.linalg.norm(ours)
    if len(recorded) < _ENOUGH_TO_TELL or not np.ptp(simulated, axis=0).any() or not size:
        return None
    return bool(np.sum(theirs * ours) > _UNRELATED * size)


def _misfit(recorded: Floats, simulated: Floats) -> float:
    """A chip's mismatch moves each neuron alike in all samples, so that part is left out."""
    differences = recorded - simulated
    return float(np.abs(differences - np.median(differences, axis=0)).mean())
