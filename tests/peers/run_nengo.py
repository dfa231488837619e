"""Usage: python run_nengo.py IN.npz OUT.npz. Builds each core in nengo-loihi, and validates it."""

import sys
from collections import Counter

import numpy as np
from nengo.exceptions import BuildError
from nengo_loihi.block import Axon, LoihiBlock, Synapse
from nengo_loihi.builder.validate import validate_block

EXCITATORY, INHIBITORY, INDEXED, DENSE, TEN_BITS = 2, 3, 0, 3, 5


def exponents_of(weights):
    """The largest exponent that divides all that are left takes those that then fit 8 bits."""
    found = np.full(len(weights), -1)
    while (left := found < 0).any():
        exponent = max(e for e in range(8) if not (weights[left] % 2**e).any())
        fits = left & (np.abs(weights) < 256 * 2**exponent)
        assert fits.any(), "a weight has too many digits for Loihi"
        found[fits] = exponent
    return found


def group(sources, places, mantissas, exponent, delayed):
    """One format's synapses, stored in the cheaper of the two ways."""
    order = np.lexsort((places, sources))
    cuts = np.flatnonzero(np.diff(sources[order])) + 1
    indices, weights = np.split(places[order], cuts), np.split(mantissas[order], cuts)
    runs = [np.arange(own[0], own[-1] + 1) for own in indices]
    filled = [np.bincount(own - own[0], w) for own, w in zip(indices, weights, strict=True)]
    made = []
    for compression, stored in ((INDEXED, (weights, indices)), (DENSE, (filled, runs))):
        made.append(Synapse(len(indices)))
        made[-1]._set_weights_indices(*stored, compression=compression)
        sign = EXCITATORY if mantissas[0] > 0 else INHIBITORY
        made[-1].format(fanout_type=sign, weight_exp=exponent, idx_bits=TEN_BITS)
        if delayed:  # otherwise nengo-loihi's default holds
            made[-1].format(delay_bits=6)
    return min(made, key=Synapse.bits)


given = dict(np.load(sys.argv[1]))
cores, sources, targets = given["cores"], given["sources"], given["targets"]
weights, exponents = given["weights"].astype(int) // 64, np.zeros(len(sources), int)
for part in np.unique(given["parts"]):
    exponents[given["parts"] == part] = exponents_of(weights[given["parts"] == part])
blocks, sent = [], Counter()
places, receivers = np.zeros(len(cores), int), cores[targets]
for core in range(cores.max() + 1):
    held = given["order"][cores[given["order"]] == core]
    places[held], own = np.arange(len(held)), np.flatnonzero(receivers == core)
    blocks.append(LoihiBlock(len(held)))
    formats = 2 * exponents[own] + (weights[own] < 0)
    for code in np.unique(formats).tolist():
        k, exponent = own[formats == code], code // 2
        delayed = given["delays"][k].any()
        made = group(sources[k], places[targets[k]], weights[k] >> exponent, exponent, delayed)
        blocks[-1].add_synapse(made)
        sent.update(cores[np.unique(sources[k])].tolist())
use, faults = [], []
for core, block in enumerate(blocks):
    block.add_axon(leaving := Axon(sent[core]))
    leaving.target = Synapse(sent[core])
    axons, bits = np.sum([(s.n_axons, s.bits()) for s in block.synapses], axis=0)
    use.append((axons, sent[core], bits, len(block.synapses)))
    try:
        validate_block(block)
    except BuildError as error:
        faults.append(f"Core {core}: {str(error).split(': ')[-1]}")
np.savez(sys.argv[2], use=use, faults=np.array(faults, str))
