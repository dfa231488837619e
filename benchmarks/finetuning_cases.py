"""A chip with hidden mismatch and a convolutional network, for `benchmarks.finetuning`."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapper import Deployment, Recording, Runner
from snn_base.projections import Sparse

MISMATCH, STEPS, BATCH, BATCHES = 0.1, 15, 32, 300


def mismatched(deployment: Deployment, x: Any) -> Recording:
    """A `run_on` for one chip, on which each weight and threshold is off by a fixed share."""
    program, random = deployment.program, np.random.default_rng(0)
    factors = random.normal(1, MISMATCH, (1 + program.n_total, program.n_total))
    levels: list[Sparse] = []
    for projection, own in zip(program.projections, program.level_slices[1:], strict=True):
        level = projection.sparse
        weights = np.rint(level.weights * factors[own.start + level.targets, level.sources])
        levels.append(replace(level, weights=weights))
    highest = program.profile.stepped.threshold_max
    thresholds = np.rint(program.thresholds * factors[-1]).clip(max=highest)
    real = replace(program, projections=tuple(levels), thresholds=thresholds)
    rows = deployment.known_source.network.checked_inputs(x)
    return replace(Runner(replace(deployment, program=real)).run(rows), deployment=deployment)


def convolutional(x: np.ndarray, y: np.ndarray) -> Any:
    """A snnTorch module that is trained on these images for about ten seconds."""
    import snntorch as snn
    import torch
    from snntorch import functional, surrogate, utils
    from torch import nn

    def leaky(output: bool = False) -> nn.Module:
        gradient = surrogate.fast_sigmoid(slope=25)
        return snn.Leaky(beta=0.8, spike_grad=gradient, init_hidden=True, output=output)

    torch.set_num_threads(1)
    torch.manual_seed(0)
    net = nn.Sequential(
        *(nn.Conv2d(1, 8, 5, 2), leaky(), nn.Conv2d(8, 16, 3, 2), leaky()),
        *(nn.Flatten(), nn.Linear(400, 10), leaky(output=True)),
    )
    optimiser, loss = torch.optim.Adam(net.parameters(), 1e-2), functional.ce_count_loss()
    for batch in torch.randperm(len(x)).split(BATCH)[:BATCHES]:
        utils.reset(net)
        currents = net[0](torch.tensor(x[batch]))  # they are the same in every step
        spikes = torch.stack([net[1:](currents)[0] for _ in range(STEPS)])
        optimiser.zero_grad()
        loss(spikes, torch.tensor(y[batch])).backward()
        optimiser.step()
    return net
