"""Run model.nir in the reader that it was written for. Usage: python run.py x.npy out.npz"""

import sys
from functools import partial
from pathlib import Path
from typing import Any

import nir
import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parent))
from host import FOLDER, N_INPUTS, N_NEURONS, first_spikes, main, main_in_steps, p


def imported() -> Any:
    graph = nir.read(FOLDER / "model.nir")
    if p.reader == "snntorch":
        from snntorch.import_nir import import_from_nir

        return import_from_nir(graph)
    if p.reader == "norse":
        import norse.torch
        from norse.torch.functional.reset import reset_subtract, reset_value

        reset = reset_subtract if getattr(p, "chip_subtracts", False) else reset_value
        return norse.torch.from_nir(graph, reset_method=reset, dt=p.step_ms / 1000)
    from rockpool.nn.modules.torch.nir import from_nir

    return from_nir(graph)


def keep_spikes(seen: list[Any], module: Any, given: Any, result: Any) -> None:
    seen.append(result[0] if isinstance(result, tuple) else result)


@torch.no_grad()
def spikes_for(inputs: Any) -> Any:
    """From [sample, step, input] spike counts, those of every neuron."""
    module, (copies, steps, _) = imported(), inputs.shape
    spikes: dict[int, list[Any]] = {level: [] for level in range(1, p.levels[-1] + 1)}
    for level, seen in spikes.items():
        neurons = module.get_submodule(f"level{level}")
        if p.reader == "rockpool" and hasattr(p, "chip_bursts"):  # a NIR file cannot say this
            neurons.max_spikes_per_dt = torch.tensor(float(p.chip_bursts[level - 1]))
        neurons.register_forward_hook(partial(keep_spikes, seen))
    raster = torch.from_numpy(inputs).float()
    if p.reader == "rockpool":  # it must get the whole sequence in one call
        module(raster)
    else:
        state = None
        for step in range(steps):
            state = module(raster[:, step], state)[1]
    levels = [torch.stack(seen, dim=1).reshape(copies, steps, -1) for seen in spikes.values()]
    return torch.cat(levels, dim=2).numpy()


@torch.no_grad()
def spikes_in_sinabs(inputs: Any, duration: int) -> tuple[Any, Any]:
    """It takes all steps at once, and images in the graph's own order of neurons."""
    from sinabs.nir import from_nir

    module, seen = from_nir(nir.read(FOLDER / "model.nir"), batch_size=len(inputs)), list[Any]()
    for level, floor in enumerate(p.graph_floors, start=1):
        neurons = module.get_submodule(f"level{level}")
        neurons.min_v_mem.fill_(float(floor))  # a NIR file cannot say this
        neurons.register_forward_hook(partial(keep_spikes, seen))
    frames = inputs[:, :, p.graph_places[:N_INPUTS].argsort()].reshape(-1, *p.graph_input)
    module(torch.from_numpy(frames).float())
    fired = torch.cat([each.reshape(len(inputs), duration, -1) for each in seen], dim=2).numpy()
    return fired[:, :, p.graph_places[N_INPUTS:] - N_INPUTS].astype(np.int32), 0


def simulate_trains(inputs: Any, duration: int) -> tuple[Any, Any]:
    """Each level's spikes are given at the step in which the chip would fire them."""
    found = spikes_for(np.pad(inputs, ((0, 0), (0, duration - inputs.shape[1]), (0, 0))))
    lags, fired = p.lags[N_INPUTS:].astype(int), np.zeros(found.shape, np.int32)
    for lag in np.unique(lags):
        fired[:, lag:, lags == lag] = found[:, : duration - lag, lags == lag]
    return fired, 0


def simulate(inputs: Any) -> tuple[Any, Any]:
    copies, steps = len(inputs), int(np.ceil(p.duration)) + 1
    found = spikes_for(np.rint(inputs)[:, None] == np.arange(steps)[:, None])
    where = np.nonzero(found)
    copy, step, neuron = np.repeat(where, found[where].astype(int), axis=1)
    # An input acts in the step of its arrival, so each level is half a step early on average.
    return first_spikes(copy * N_NEURONS + neuron, step, copies, lag=-0.5)


if __name__ == "__main__":
    if p.reader == "sinabs":
        main_in_steps(spikes_in_sinabs, copies=1000)
    elif hasattr(p, "chip_subtracts"):
        main_in_steps(simulate_trains, copies=1000)
    else:
        main(simulate, copies=int(20_000_000 / p.duration / (N_INPUTS + N_NEURONS)))
