"""What the report plots of outputs that are scored in every step."""

import numpy as np

from snn_base.values import Floats, Ints
from spikeport.results.records.examples import Signals

_MOST_STEPS, _MOST_OUTPUTS = 300, 4


def worst_stretch(
    numbers: Ints, chip: int, analytic: Floats, deployed: Floats, targets: Floats | None
) -> Signals:
    """Of [sample, step, output] values. `numbers` are the samples'."""
    errors = np.abs(deployed - analytic)
    row, step, _ = map(int, np.unravel_index(errors.argmax(), errors.shape))
    first = max(0, min(step - _MOST_STEPS // 2, errors.shape[1] - _MOST_STEPS))
    outputs = np.sort(np.argsort(-errors[row, step], kind="stable")[:_MOST_OUTPUTS])

    def shown(values: Floats) -> Floats:
        return values[row, first : first + _MOST_STEPS][:, outputs]

    return Signals(
        error=float(errors.max()),
        sample=int(numbers[row]),
        chip=chip,
        first_step=first,
        outputs=outputs,
        analytic=shown(analytic),
        deployed=shown(deployed),
        targets=None if targets is None else shown(targets),
    )
