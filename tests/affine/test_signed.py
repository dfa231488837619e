import numpy as np
import pytest
import torch

import spikeport
from spikeport import signed_spike_times
from tests.support import inputs

WEIGHT = torch.tensor([[1.0, -1.0, 1.0]], dtype=torch.float64)
SMALL = 1e-6


def fired(times, delays=None):
    given = [
        None if own is None else torch.tensor([own], dtype=torch.float64) for own in (times, delays)
    ]
    return signed_spike_times(given[0], WEIGHT, given[1]).item()


def test_appendix_b_a_spike_jumps_with_an_input():
    assert fired([0, 1 + SMALL, 2]) == 1
    assert fired([0, 1 - SMALL, 2]) == pytest.approx(2 + SMALL, abs=1e-12)


def test_appendix_b_a_spike_jumps_with_a_delay():
    assert fired([5, 5, 5], [0, 1, 2]) == 6
    assert fired([5, 5, 5], [0, 1 - SMALL, 2]) == pytest.approx(7 + SMALL, abs=1e-12)


def test_it_is_the_first_crossing_on_a_fine_grid():
    torch.manual_seed(0)
    times, weight = torch.rand(20, 6).double() * 3, torch.randn(8, 6).double()
    grid = torch.arange(0, 20, 1e-3).double()
    above = (grid[:, None, None] - times).clamp(min=0) @ weight.T >= 1
    wanted = torch.where(above.any(dim=0), grid[above.int().argmax(dim=0)], 20)
    found = signed_spike_times(times, weight)
    assert 0 < found.isinf().sum() < found.numel()
    assert (found.clamp(max=20) - wanted).abs().max() <= 1e-3


def test_gradients_are_exact_and_silence_does_not_spoil_them():
    torch.manual_seed(0)
    module, x = spikeport.SignedSNN(3, 5, 4, 2).double(), torch.rand(6, 3).double()
    module.weight.data[0] = -1
    assert torch.autograd.gradcheck(module, x.requires_grad_())


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    module = spikeport.SignedSNN(4, 8, 6, 3, horizon=3.0).double()
    module.weight.data[0] = -0.5  # it never fires
    return module


def test_a_signed_module_keeps_its_outputs_through_a_file(module, tmp_path):
    spikeport.save(module, tmp_path / "signed.safetensors")
    network, x = spikeport.load(tmp_path / "signed.safetensors"), inputs(200)
    assert network(x) == pytest.approx(module(torch.tensor(x)).detach().numpy(), abs=1e-12)


@pytest.mark.parametrize(("profile", "error"), [("ideal", 1e-9), ("lif", 0.02), ("loihi1", 0.02)])
def test_it_is_mapped_and_compared_without_a_proof(module, profile, error):
    report = spikeport.validate(module, inputs(200), profile=profile, cross_check=2)
    assert report.deviation.rms < error
    assert (report.cross_check.verdict, report.proof) == ("agrees", None)
    assert "nothing: its weights have both signs" in report.text(verbose=True)


def test_a_layered_file_may_have_negative_weights(run):
    ends = {"encoder.weight": np.eye(3), "decoder.weight": np.eye(1)}
    np.savez("signed.npz", **ends, **{"layers.0.weight": WEIGHT.numpy()})
    assert spikeport.load("signed.npz")([0, 0.5, 2]) == pytest.approx([2.5])
    np.save("x.npy", inputs(100, features=3))
    run("validate", "signed.npz", "x.npy", "--input-radius", 0.1).refused("both signs")
