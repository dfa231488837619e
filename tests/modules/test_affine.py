"""A user's own module of spiking layers. The reference is always its own forward pass."""

import re

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from spikeport import SpikingLayer, signed_spike_times, spike_times
from tests.support import HERE

X = np.random.default_rng(0).random((200, 4))


class Own(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.enc, self.dec, self.mix = nn.Linear(4, 6), nn.Linear(6, 3), nn.Linear(6, 6)
        self.a, self.b = SpikingLayer(6, 6, delays="synapse"), SpikingLayer(6, 6)
        self.wide, self.small = SpikingLayer(12, 6, delays="neuron"), SpikingLayer(3, 3)
        self.w, self.d = nn.Parameter(torch.rand(6, 6)), nn.Parameter(torch.randn(6))
        self.signed = nn.Parameter(torch.randn(6, 6) + 0.1)
        self.run = forward

    def forward(self, x):
        return self.run(self, x)

    def first(self, x):
        return self.a(self.enc(x))

    def maybe_silent(self, x):
        return signed_spike_times(self.enc(8 * x), self.signed)


def centred(t):
    return t - t.mean(-1, keepdim=True)


def skips(m, x):
    first = m.a(t := m.enc(x))
    return m.dec(m.wide(torch.cat([2 * first + 1, t], 1))) + first[:, :3]


def horizon(m, x):
    t = m.enc(x)
    return m.dec(torch.minimum(m.b(m.a(t)), t.min(1, keepdim=True).values + 1.1))


READ = {
    "centred": lambda m, x: m.dec(centred(m.b(centred(m.first(x))))),
    "hidden centred": lambda m, x: m.dec(m.b(centred(m.first(x)))),
    "scaled": lambda m, x: -m.b(m.first((x - 0.5) / 0.2) / 3 - 7) * 10,
    "delays": lambda m, x: m.dec(m.b(m.first(x) + m.d)),
    "skips": skips,
    "twice": lambda m, x: m.dec(m.b(m.b(m.first(x).flip(1)))),
    "repeated": lambda m, x: m.dec(m.wide(m.enc(x).repeat(1, 2))),
    "reference": lambda m, x: m.dec(m.a(torch.cat([1 - x, torch.ones(len(x), 2)], 1))),
    "patches": lambda m, x: m.dec(m.small(m.first(x).view(-1, 2, 3)).flatten(1)),
    "function": lambda m, x: spike_times(m.enc(x), weight=m.w.exp(), threshold=m.d.exp()),
    "softmax": lambda m, x: (t := m.first(x), torch.softmax(-t, 1))[1],
    "clip": lambda m, x: m.dec(m.first(x)).clamp(-0.2, 0.1),
    "clamped times": lambda m, x: torch.log_softmax(-2 * m.first(x).clamp(max=0.4), 1),
    "horizon": horizon,
    "silence": lambda m, x: m.dec(m.maybe_silent(x).nan_to_num(posinf=5)),
    "where": lambda m, x: m.dec(torch.where((t := m.maybe_silent(x)).isfinite(), t, 5)),
    "masked": lambda m, x: m.dec(m.b((t := m.maybe_silent(x)).masked_fill(t.isinf(), 5))),
    "clamped silence": lambda m, x: -m.maybe_silent(x).clamp(max=3),
}
REFUSED = {
    "addmm in its layer 'mix', which mixes": lambda m, x: m.b(m.mix(m.first(x))),
    "neg in its forward, which mixes": lambda m, x: m.b(-m.first(x)),
    "mul in its forward, which mixes": lambda m, x: m.b(m.first(x) * m.d.exp()),
    "relu in its forward, but the encoder": lambda m, x: m.a(m.enc(x).relu()),
    "sigmoid in its forward": lambda m, x: m.a(m.enc(x).sigmoid()),
    "clamp in its forward, which": lambda m, x: m.dec(m.first(x).clamp(max=100)),
    "passes no spiking layer": lambda m, x: m.first(x) + m.enc(x),
    "mixed the samples": lambda m, x: m.a(m.enc(x - x.mean(0))),
    "layer 'a' differ": lambda m, x: m.a(m.enc(x) + torch.rand(len(x), 6) / 100),
    "returns differs": lambda m, x: (t := m.first(x)) - t.min().item(),
    "weight of 'spike_times'": lambda m, x: spike_times(m.enc(x), m.w * x.sum()),
    "earliest input": lambda m, x: m.first(x).minimum(x.amin(1, keepdim=True) + 9),
    "both be the output": lambda m, x: (m.dec(t := m.first(x)), m.mix(t)),
}


def assert_same(network, module, x=X):
    with torch.no_grad():
        theirs = module.eval()(torch.tensor(x, dtype=next(module.parameters()).dtype))
    np.testing.assert_allclose(network(x), theirs.numpy(), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", READ)
def test_the_network_gives_the_modules_outputs_on_other_samples(name):
    module = Own(READ[name])
    assert_same(spikeport.load(module, example=X[:4]), module)


@pytest.mark.parametrize("words", REFUSED)
def test_what_no_affine_network_computes_is_refused_by_name(words):
    with pytest.raises(spikeport.InputError, match=words):
        spikeport.load(Own(REFUSED[words]), example=X)


def test_a_module_in_training_is_read_left_alone_and_saved(tmp_path):
    before = (nn.Conv2d(1, 2, 1), nn.Flatten(), nn.Linear(8, 6), nn.BatchNorm1d(6), nn.Dropout())
    after = (nn.Dropout(), nn.BatchNorm1d(5), nn.Linear(5, 4), nn.Linear(4, 3), nn.Softmax(1))
    module, images = (
        nn.Sequential(*before, SpikingLayer(6, 5), *after).double(),
        X.reshape(-1, 1, 2, 2),
    )
    module(torch.tensor(images))
    state = {key: value.clone() for key, value in module.state_dict().items()}
    network = spikeport.load(module, example=images)
    assert all(part.training for part in module.modules())
    assert all(torch.equal(value, state[key]) for key, value in module.state_dict().items())
    spikeport.save(network, tmp_path / "own.safetensors")
    stored = spikeport.load(tmp_path / "own.safetensors")
    assert type(stored) is spikeport.Network
    assert stored.checked == network.checked is not None
    assert_same(stored, module, images)


def test_our_own_modules_may_be_wrapped_or_changed():
    class Doubled(spikeport.AffineSNN):
        def decode(self, times):
            return 2 * super().decode(times)

    for module in (
        Doubled(4, 8, [5, 5], 3, encoder="direct"),
        nn.Sequential(spikeport.SignedSNN(4, 6, 5, 3, horizon=0.5), nn.Softmax(1)),
    ):
        assert_same(spikeport.load(module, example=X), module)


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, found = (HERE.parent / "docs" / "affine.md").read_text(), {}
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.S)), found)
    assert "equal its own forward pass" in str(found["report"])
    assert found["report"].agreement > 0.9
    assert_same(spikeport.load("own.safetensors"), found["net"])


def test_a_softmax_reaches_the_host_and_the_proof_and_is_never_dropped(tmp_path):
    module = Own(lambda m, x: torch.log_softmax(9 * m.dec(m.first(x)), 1))
    network = spikeport.load(module, example=X)
    spikeport.save(
        spikeport.map(network, profile="ideal", calibration=X), tmp_path / "d.safetensors"
    )
    deployment = spikeport.load(tmp_path / "d.safetensors")
    assert_same(lambda x: spikeport.simulate(deployment, x).outputs, module)
    bounds, outputs = spikeport.enclose(deployment, X, input_radius=0.01), network(X)
    assert (bounds.lower_outputs <= outputs).all()
    assert (outputs <= bounds.upper_outputs).all()
    assert (bounds.upper_outputs <= 0).all()
    assert_same(spikeport.Network.from_networkx(network.to_networkx()), module)
    with pytest.raises(spikeport.InputError, match="ends in a log_softmax"):
        spikeport.save(network, tmp_path / "plain.npz")
    with pytest.raises(ValueError, match="cannot be added"):
        network + network
