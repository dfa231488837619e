"""Run model.nir in the reader that it was written for. Usage: python run.py x.npy out.npz"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import nir
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parent))
from host import FOLDER, N_INPUTS, N_NEURONS, first_spikes, main, p


def imported() -> Any:
    graph = nir.read(FOLDER / "model.nir")
    if p.reader == "snntorch":
        from snntorch.import_nir import import_from_nir

        return import_from_nir(graph)
    if p.reader == "norse":
        import norse.torch

        return norse.torch.from_nir(graph, dt=p.step_ms / 1000)
    from rockpool.nn.modules.torch.nir import from_nir

    return from_nir(graph)


def keep_spikes(seen: list[Any], module: Any, given: Any, result: Any) -> None:
    seen.append(result[0] if isinstance(result, tuple) else result)


@torch.no_grad()
def simulate(inputs: Any) -> tuple[Any, Any]:
    module, copies, steps = imported(), len(inputs), int(np.ceil(p.duration)) + 1
    spikes: dict[int, list[Any]] = {level: [] for level in range(1, p.levels[-1] + 1)}
    for level, seen in spikes.items():
        neurons = module.get_submodule(f"level{level}")
        neurons.register_forward_hook(partial(keep_spikes, seen))
    raster = torch.from_numpy(np.rint(inputs)[:, None] == np.arange(steps)[:, None]).float()
    if p.reader == "rockpool":  # it must get the whole sequence in one call
        module(raster)
    else:
        state = None
        for step in range(steps):
            state = module(raster[:, step], state)[1]
    levels = [torch.stack(seen, dim=1).reshape(copies, steps, -1) for seen in spikes.values()]
    found = torch.cat(levels, dim=2).numpy()
    where = np.nonzero(found)
    copy, step, neuron = np.repeat(where, found[where].astype(int), axis=1)
    # An input acts in the step of its arrival, so each level is half a step early on average.
    return first_spikes(copy * N_NEURONS + neuron, step, copies, lag=-0.5)


if __name__ == "__main__":
    main(simulate, copies=int(20_000_000 / p.duration / (N_INPUTS + N_NEURONS)))
