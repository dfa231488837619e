from itertools import pairwise

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import spikeport

BOUNDS = {"weight_bounds": (0.1, 2.0), "max_delay": 0.5}


class Layer(nn.Module):
    """A spiking layer that stores its parameters as the paper's authors do."""

    def __init__(self, n_in, n_out):
        super().__init__()
        self.w = nn.Embedding(n_in, n_out)  # a weight of shape [in, out], of either sign
        self.register_buffer("mask", torch.ones(n_in, n_in).tril())
        self.input_delay = nn.Parameter(torch.randn(n_in))
        self.output_delay = nn.Parameter(torch.randn(n_out))

    def forward(self, times):
        arrivals, order = (times + self.input_delay.clamp(0, 0.5)).sort(dim=1)
        weights = self.w.weight.clamp(0.1, 2.0)[order]
        spikes = (1 + (weights * arrivals[..., None]).cumsum(1)) / weights.cumsum(1)
        return spikes.amin(dim=1) + self.output_delay.clamp(0, 0.5)


def model(*sizes):
    torch.manual_seed(0)
    layers = [Layer(*own) for own in pairwise(sizes[1:-1])]
    return nn.Sequential(nn.Linear(*sizes[:2]), *layers, nn.Linear(*sizes[-2:]))


def assert_same_outputs(network, module):
    x = torch.rand(20, 4)
    assert network(x) == pytest.approx(module(x).detach().numpy(), abs=1e-4)


@pytest.mark.parametrize(
    "wrap",
    [
        dict,
        lambda state: {f"module.{key}": value for key, value in state.items()},
        lambda state: {"epoch": 3, "state_dict": state},
        lambda state: {"model": {f"net.{'zyxw'[int(k[0])]}{k[1:]}": v for k, v in state.items()}},
    ],
)
def test_square_layers_are_read_the_right_way_round(tmp_path, wrap):
    module = model(4, 4, 4, 4, 4)
    torch.save(wrap(module.state_dict()), tmp_path / "theirs.pt")
    assert_same_outputs(spikeport.load(tmp_path / "theirs.pt", **BOUNDS), module)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("save", [torch.save, safetensors.torch.save_file])
def test_half_precision_and_files_that_sort_their_keys(tmp_path, dtype, save):
    module = model(4, *[5] * 12, 3).to(dtype)
    save(module.state_dict(), tmp_path / "theirs")
    assert_same_outputs(spikeport.load(tmp_path / "theirs", **BOUNDS), module.float())


def test_the_command_needs_the_bounds_and_says_how_it_read_the_file(run):
    module, x = model(4, 6, 5, 3), torch.rand(200, 4)
    torch.save(module.state_dict(), "theirs.pt")
    np.save("x.npy", x)
    np.save("outputs.npy", module(x).detach())
    command = ("validate", "theirs.pt", "x.npy", "--expect", "outputs.npy", "--cross-check", 0)
    run(*command).refused("unclamped", "--weight-bounds b,B and --max-delay D")
    run(*command, "--weight-bounds", "0.1,2").refused("--max-delay")
    right = run(*command, "--weight-bounds", "0.1,2", "--max-delay", 0.5)
    assert right.status == 0
    assert "1.w.weight, 6 → 5" in right.err
    assert run(*command, "--weight-bounds", "0.2,2", "--max-delay", 0.5).status == 1


def test_parts_that_we_would_skip_are_refused():
    state = model(4, 6, 5, 3).state_dict() | {"norm.running_mean": torch.zeros(4)}
    with pytest.raises(spikeport.InputError, match="running_mean"):
        spikeport.inspect(state, **BOUNDS)
