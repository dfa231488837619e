import pytest
import torch

from snn_models.affine import torch_function
from spikeport import NetworkError, spike_times
from tests.support import from_matrices

PATHS = pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "portable"])
DELAYS = pytest.mark.parametrize("delayed", [False, True], ids=["prompt", "delayed"])


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that even these tensors are split between tiles and threads."""
    monkeypatch.setattr(torch_function, "PORTABLE_ENTRIES", 20)
    monkeypatch.setattr(torch_function, "_EVENTS_PER_TASK", 30)


def tensors(delayed):
    random = torch.Generator().manual_seed(0)
    shapes = [(5, 7), (4, 7), (4, 7)][: 2 + delayed]
    made = (2 * torch.rand(shape, generator=random, dtype=torch.float64) + 0.05 for shape in shapes)
    return tuple(tensor.requires_grad_() for tensor in made)


@PATHS
@DELAYS
def test_gradcheck(compiled, delayed):
    assert torch.autograd.gradcheck(lambda *a: spike_times(*a, compiled=compiled), tensors(delayed))


@PATHS
@DELAYS
def test_values_equal_the_networks_even_far_from_zero(compiled, delayed):
    times, weight, *delay = tensors(delayed)
    expected = from_matrices(weight, delays=delay or None)(times)
    found = spike_times(times + 1e6, weight, *delay, compiled=compiled) - 1e6
    assert found.detach().numpy() == pytest.approx(expected, abs=1e-9)


@PATHS
@DELAYS
def test_thresholds(compiled, delayed):
    times, weight, *delay = tensors(delayed)
    threshold = torch.linspace(0.5, 2, 4, dtype=torch.float64).requires_grad_()

    def spikes(own):
        return spike_times(times, weight, *delay, threshold=own, compiled=compiled)

    assert torch.allclose(
        spikes(threshold), spike_times(times, weight / threshold[:, None], *delay)
    )
    assert torch.autograd.gradcheck(spikes, threshold)


@PATHS
def test_batch_shape_and_type_are_kept(compiled):
    spikes = spike_times(torch.zeros(2, 3, 4), torch.full((5, 4), 0.5), compiled=compiled)
    assert spikes.dtype == torch.float32
    assert torch.equal(spikes, torch.full((2, 3, 5), 0.5))


def test_negative_weights_are_refused():
    with pytest.raises(NetworkError, match="range from -1"):
        spike_times(torch.zeros(1, 2), torch.tensor([[2.0, -1.0]]))
