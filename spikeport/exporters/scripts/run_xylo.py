"""Run specification.npz on xylosim, the emulator of Xylo. Usage: python run.py x.npy out.npz

The file holds the keyword arguments of Rockpool's `syns61201.config_from_specification`.
"""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from xylosim.v2 import XyloLayer, XyloSynapse  # type: ignore[import-not-found]

sys.path.insert(0, str(Path(__file__).parent))
from host import FOLDER, N_NEURONS, main_in_steps

MOST_INPUT_SPIKES = 15  # of one channel in one step

with np.load(FOLDER / "specification.npz") as stored:
    spec = SimpleNamespace(**{name: values.tolist() for name, values in stored.items()})
# The layer only points to its synapses, so they must outlive it.
SYNAPSES = {
    name: [[XyloSynapse(j, 0, w) for j, w in enumerate(row) if w] for row in matrix]
    for name, matrix in vars(spec).items()
    if name.startswith("weights_")
}
LAYER = XyloLayer(
    synapses_in=SYNAPSES["weights_in"],
    synapses_rec=SYNAPSES["weights_rec"],
    synapses_out=SYNAPSES["weights_out"],
    aliases=[[] for _ in spec.threshold],
    threshold=spec.threshold,
    threshold_out=spec.threshold_out,
    has_bias=True,
    bias=spec.bias_hidden,
    bias_out=spec.bias_out,
    weight_shift_inp=spec.weight_shift_in,
    weight_shift_rec=spec.weight_shift_rec,
    weight_shift_out=spec.weight_shift_out,
    dash_mem=spec.dash_mem,
    dash_mem_out=spec.dash_mem_out,
    dash_syns=[[dash] for dash in spec.dash_syn],
    dash_syns_out=[[dash] for dash in spec.dash_syn_out],
    name="export",
)


def evolve(raster: Any) -> tuple[Any, Any]:
    """From rest, the [step, neuron] spikes of the hidden neurons and of the output neurons."""
    LAYER.reset_all()
    outputs = LAYER.evolve(raster.tolist())
    return LAYER.rec_recurrent_spikes, outputs


def simulate(inputs: Any, duration: int) -> tuple[Any, Any]:
    if inputs.max() > MOST_INPUT_SPIKES:
        sys.exit(
            f"Error: An input has {inputs.max()} spikes in one step, and Xylo takes at most "
            f"{MOST_INPUT_SPIKES}. Spread them over more steps."
        )
    sent = np.pad(inputs, ((0, 0), (0, duration - inputs.shape[1]), (0, 0)))
    fired = [np.hstack(evolve(raster)) for raster in sent]
    return np.array(fired, np.int32)[:, :, :N_NEURONS], 0


if __name__ == "__main__":
    main_in_steps(simulate, copies=100)
