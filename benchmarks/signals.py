"""Time and memory of one long recording: python benchmarks/signals.py STEPS PROFILE"""

import resource
import sys
import time

import nir
import numpy as np

import spikeport

_INPUTS, _HIDDEN, _RATE, _DT = 96, 50, 0.04, 1e-3


def decoder() -> nir.NIRGraph:
    """Random weights, in the shape of a motor decoder."""
    rng, ones = np.random.default_rng(0), np.ones(_HIDDEN)
    leak = {"tau": 20 * _DT * ones, "r": 20 * ones, "v_leak": 0 * ones}
    return nir.NIRGraph.from_list(
        nir.Linear(rng.normal(0, 0.1, (_HIDDEN, _INPUTS))),
        nir.LIF(**leak, v_threshold=ones),
        nir.Linear(rng.normal(0, 0.1, (2, _HIDDEN))),
        nir.LI(**{name: values[:2] for name, values in leak.items()}),
    )


def main(steps: int, profile: str) -> None:
    rng, x = np.random.default_rng(1), np.empty((1, steps, _INPUTS), bool)
    for part in np.array_split(x[0], 100):
        part[:] = rng.random(part.shape) < _RATE
    flags = {"framework": "nir", "dt": _DT, "reset": "zero", "readout": "steps"}
    start = time.perf_counter()
    report = spikeport.validate(decoder(), x, profile=profile, **flags)
    seconds, peak_mb = time.perf_counter() - start, resource.getrusage(0).ru_maxrss / 1024
    print(f"{steps:,} steps on {profile}: {seconds:.1f} s, {peak_mb:.0f} MB;", end=" ")
    print(f"the cross-check {report.cross_check.verdict}")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
