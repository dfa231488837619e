"""A deployment in the terms of Lava's stock fixed-point neuron."""

import numpy as np

from mapper.placement.lava_neuron import (
    DECAY_BITS,
    STATE_SHIFT,
    STOCK,
    holds,
    lacking,
    weight_exponents,
)
from mapper.placement.synapse_formats import exponents
from spikeport.exporters.draft import Draft

_BIAS_BITS, _LARGEST_BIAS_EXPONENT = 12, 7
_PLACEMENT = (
    "Spikeport's placement is not passed on: the public part of Lava ignores its compiler's "
    "`partitioning` option. On a chip, Intel's compiler chooses the cores, so their number and the "
    "time of a step can differ from those in Spikeport's report."
)
_STEPS = [
    "Get access to a Loihi 2 and to Lava's extension for it, which Intel gave only to the members "
    "of its research community. Intel has archived Lava, and Lava does not run on Loihi 1.",
    "In `run.py`, replace `Loihi1SimCfg` with `Loihi2HwCfg`, and put that extension's spike "
    "adapters between the chip and the processes that feed and record it.",
    "Lava's `LIF` declares one threshold and one pair of decays, and only its model for the CPU "
    "takes arrays of them. Make a `LIF` for each distinct set in `parameters.npz`.",
    "`python run.py x.npy out.npz` also writes the spikes to `out.spikes.npz`, ready for scoring.",
]


def to_lava(draft: Draft) -> None:
    program = draft.deployment.program
    what = lacking(program)
    # Listing adds up the weights that join the same two neurons.
    if what or not holds(weights := program.synapses()[2]):
        raise draft.refusal(what or "the weights", STOCK)
    found = program.settings
    du, dv, bias, thresholds = np.broadcast_arrays(
        found.current_decay * 2**DECAY_BITS - 1,  # Lava adds 1 to it
        found.potential_decay * 2**DECAY_BITS,
        found.bias,
        found.thresholds,
    )
    bias_exp = exponents(bias, _BIAS_BITS, _LARGEST_BIAS_EXPONENT)
    weight_exp = weight_exponents(weights)
    values = {
        "du": du,
        "dv": dv,
        "vth": thresholds / 2**STATE_SHIFT,
        "bias_mant": bias / 2**bias_exp,
        "bias_exp": bias_exp,
        "mantissas": weights / 2 ** (STATE_SHIFT + weight_exp),
        "exponents": weight_exp,
    }
    if program.reset_offsets:  # Lava counts its steps from 1
        offsets = (np.array(program.reset_offsets) + 1) % int(program.stream_period or 1)
        values["reset_offset"] = np.repeat(offsets, [level.size for level in program.projections])
    draft.extra_parameters = {name: value.astype(np.int32) for name, value in values.items()}
    draft.extra_parameters["saves_spikes"] = True
    neuron = "LIFReset" if program.reset_offsets else "LIF"
    draft.held, draft.steps = f"Lava's fixed-point {neuron} has the same integer rule.", [*_STEPS]
    draft.checked = f"Lava's fixed-point model of its stock {neuron} neuron, on the CPU"
    draft.placement = _PLACEMENT
    draft.runs("lava")
