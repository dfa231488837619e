"""Run the synapses of synapses.csv. Usage: python run.py x.npy out.npz [--machine offline|board]

`board` runs them on BrainScaleS-2. That part has never run on the makers' software.
`offline` contacts no machine. It uses jaxsnn, the makers' simulator, if that is installed and can
solve these time constants, and otherwise Brian2.
"""

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).parent))
from host import FOLDER, N_INPUTS, N_NEURONS, main, p, read_samples, run

# jaxsnn rounds any other ratio of tau_mem to tau_syn to one of these, without a word.
ON_JAXSNN = bool(find_spec("jaxsnn")) and np.isclose(p.tau_mem / p.tau_syn, (1, 2)).any()
SIMULATOR = "jaxsnn" if ON_JAXSNN else "Brian2"
_used: list[str] = []


@cache
def totals() -> Any:
    """[neuron, spiking neuron] the sum of the whole weights of the synapses between them."""
    rows = np.loadtxt(FOLDER / "synapses.csv", int, delimiter=",", skiprows=1, ndmin=2)
    summed = np.zeros((N_INPUTS + N_NEURONS, N_NEURONS))
    np.add.at(summed, (rows[:, 0], rows[:, 1] - N_INPUTS), rows[:, 2])
    return summed


def offline(inputs: Any) -> tuple[Any, Any]:
    slopes = totals() * p.gains
    if ON_JAXSNN:
        import on_jaxsnn  # type: ignore[import-not-found]

        return on_jaxsnn.simulate(inputs, slopes)
    import on_brian2  # type: ignore[import-not-found]

    p.sources, own = np.nonzero(slopes)
    p.targets, p.weights, p.delays = N_INPUTS + own, slopes[p.sources, own], np.zeros(len(own))
    return on_brian2.simulate(inputs, "numpy")


@cache
def measured_chip() -> Any:
    try:
        from brainscales_chip import Chip  # type: ignore[import-not-found]
    except ImportError as error:
        sys.exit(
            f"Error: BrainScaleS-2's software is missing ({error}). Submit a job that pack_job.py "
            "wrote, or leave out --machine board."
        )
    return Chip(totals())


def simulate(inputs: Any, machine: str) -> tuple[Any, Any]:
    if machine == "board":
        return measured_chip().answer(inputs)
    if not _used:
        _used.append(SIMULATOR)
        print(f"No chip runs: this is {SIMULATOR}. For one, pass --machine board.", file=sys.stderr)
    return offline(inputs)


def run_and_name(*arguments: Any) -> Any:
    found = run(*arguments)
    return found | {"simulator": np.array(_used[0] if _used else "BrainScaleS-2")}


if __name__ == "__main__":
    copies = min(500, 2_000_000 // len(p.weights))
    main(simulate, copies, (read_samples, run_and_name), machine=["offline", "board"])
