"""A placed program, judged by nengo-loihi in an interpreter of its own."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

COUNTED = ("input_axons", "output_axons", "memory_bits", "formats")


def judged_by_nengo(program, python):
    """[core, COUNTED] as nengo-loihi counts them, and what its validator refuses."""
    loops = np.flatnonzero(program.inhibition)
    parts = [(loops, loops, -program.inhibition[loops], 0 * loops)]
    for level, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        for listed in (part.sparse for part in level.parts):
            ends = (listed.sources, listed.targets + neurons.start)
            parts.append((*ends, listed.weights, listed.all_delays))
    sources, targets, weights, delays = map(np.concatenate, zip(*parts, strict=True))
    # Within a core, later levels come first, and neurons that are set alike lie together.
    found, sizes = program.settings, [level.size for level in program.projections]
    keys = (found.refractory, found.potential_decay, found.current_decay, found.thresholds)
    order = np.lexsort(np.broadcast_arrays(*keys, -np.repeat(np.arange(len(sizes)), sizes)))
    with tempfile.TemporaryDirectory() as scratch:
        given, out = Path(scratch, "in.npz"), Path(scratch, "out.npz")
        np.savez(
            given,
            sources=sources,
            targets=targets,
            weights=weights,
            delays=delays,
            parts=np.repeat(np.arange(len(parts)), [len(part[0]) for part in parts]),
            cores=program.cores,
            order=program.n_inputs + order,
        )
        subprocess.run([python, Path(__file__).with_name("run_nengo.py"), given, out], check=True)
        with np.load(out) as answer:
            return answer["use"], answer["faults"].tolist()
