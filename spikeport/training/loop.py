"""The training loop."""

import torch

from affine_snn import Network
from spikeport.files.samples import Data
from spikeport.progress import progress
from spikeport.training.module import AffineSNN


def fit(data: Data, seed: int, epochs: int = 100) -> Network:
    assert data.train is not None
    x, y = torch.tensor(data.train.rows()).float(), torch.tensor(data.train.y)
    with torch.random.fork_rng(), progress("Training", epochs) as advance:
        torch.manual_seed(seed)
        module = AffineSNN(x.shape[1], 16, [30], int(y.max()) + 1)
        optimiser = torch.optim.Adam(module.parameters(), 0.03)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, epochs)
        for _ in range(epochs):
            for batch in torch.randperm(len(x)).split(100):
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(module(x[batch]), y[batch]).backward()
                optimiser.step()
            schedule.step()
            advance(1)
    return module.to_network()
