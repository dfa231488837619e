"""What a silent neuron gives belongs to the model, and no flag of the mapping changes a model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import spikeport
from spikeport import InputError, NetworkError
from tests.support import exported_host

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
X = np.random.default_rng(0).random((80, 3))
# The first neuron fires only if its inhibition comes late. The second fires after the last spike.
WEIGHTS = np.array([[4.0, -5, 0], [0.1, 0.1, 0.1]])
SIGNED = spikeport.SignedNetwork.from_layers((np.eye(3), None), [WEIGHTS], (np.eye(2), None))
WANTED = np.column_stack(
    [np.where(X[:, 0] + 0.25 <= X[:, 1], X[:, 0] + 0.25, 2), 1 / 0.3 + X.mean(axis=1)]
)


def first_crossing(arrivals, weights, last_spike):
    """The potential is straight between arrivals, so it is enough to look at those."""
    knots = np.append(np.sort(arrivals), 1e6)
    potential = np.maximum(knots[:, None] - arrivals, 0) @ weights
    if not (above := np.flatnonzero(potential >= 1)).size:
        return last_spike
    piece = slice(above[0] - 1, above[0] + 1)
    return np.interp(1, potential[piece], knots[piece])


def test_an_unclamped_checkpoint_passes_on_its_last_spikes():
    random, state, times = np.random.default_rng(1), {}, X
    state["enc.weight"], state["dec.weight"] = np.eye(3), random.normal(size=(2, 4))
    for k, shape in enumerate([(3, 5), (5, 4)]):
        state[f"{k}.w.weight"] = weights = random.normal(0.2, size=shape)
        weights[:, 0] = -0.1  # this neuron never fires
        state[f"{k}.input_delay"], state[f"{k}.output_delay"] = delays = [
            random.normal(size=size) for size in shape
        ]
        before, after = (delay.clip(0, 0.5) for delay in delays)
        times = np.array([[first_crossing(t + before, w, 2) for w in weights.T] for t in times])
        assert 0 < (times == 2).mean() < 1
        times = times + after
    flags = {"last_spike": 2, "max_delay": 0.5}
    found = spikeport.predict(state, X, **flags).outputs
    assert found == pytest.approx(times @ state["dec.weight"].T, abs=1e-6)
    with pytest.warns(spikeport.SpikeportWarning, match="on a chip it sends none"):
        spikeport.map(state, "ideal", X, **flags)
    for wrong in ({"max_delay": 0.5}, flags | {"weight_bounds": "0.1,2"}):
        with pytest.raises(InputError, match="--last-spike T and --max-delay D, and no"):
            spikeport.predict(state, X, **wrong)


def test_without_it_silence_is_refused_and_all_else_runs(tmp_path):
    fires = WANTED[:, 0] != 2
    with pytest.raises(NetworkError, match="--last-spike"):
        spikeport.map(SIGNED, "ideal", X)
    deployment = spikeport.map(SIGNED, "ideal", X[fires])
    with pytest.raises(NetworkError, match="--last-spike"):
        spikeport.validate(deployment, X, cross_check=0)
    report = spikeport.validate(deployment, X, last_spike=2, expect=WANTED, cross_check=0)
    assert report.output_error.max < 1e-9


def test_it_is_stored_and_exported(tmp_path, monkeypatch):
    deployment = spikeport.map(SIGNED, "ideal", X, last_spike=2)
    spikeport.save(deployment, saved := tmp_path / "d.safetensors")
    report = spikeport.validate(saved, X, expect=WANTED, cross_check=0)
    assert max(report.output_error.max, report.deviation.max) < 1e-9
    with pytest.raises(InputError, match="mapped for 2"):
        spikeport.load(saved, last_spike=3)
    with pytest.raises(InputError, match="cannot hold"):
        spikeport.save(deployment.source.network, tmp_path / "m.npz")
    spikeport.export(deployment, "brian2", tmp_path / "out")
    host = exported_host(tmp_path / "out", monkeypatch)
    assert host["decode"](np.array([0.7]), np.full((1, 2), np.inf)).tolist() == [[2, 2]]


def test_an_effect_is_not_blamed_for_the_models_own_silence():
    how = {"last_spike": 2, "explain": True, "cross_check": 0}
    report = spikeport.validate(SIGNED, X, profile="loihi1", calibration=X, **how)
    assert max(effect.deviation_rms or 0 for effect in report.budget.effects) < 0.2


def test_a_distant_last_spike_does_not_stretch_the_window():
    assert spikeport.map(SIGNED, "ideal", X, last_spike=1000).window < 5


def relu_module():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(3, 6), torch.nn.ReLU(), torch.nn.Linear(6, 2))


POSITIVE = spikeport.Network.from_layers((np.eye(3), None), [abs(WEIGHTS)], (np.eye(2), None))
KINDS = {
    "positive": lambda: POSITIVE,
    "signed": lambda: replace(SIGNED, last_spike=2.0),
    "signed, with a horizon": lambda: replace(SIGNED, horizon=3.0),
    "relu": relu_module,
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_flag_of_the_mapping_moves_the_analytic_outputs(kind):
    model = KINDS[kind]()
    wanted = spikeport.predict(model, X).outputs
    windows = [] if kind == "relu" else [{"window": 0.5}, {"window": 20}]
    for flags in (*windows, {"steps": 16, "weight_bits": 4}):
        deployment = spikeport.map(model, "loihi1", X[:10], plain=True, **flags)
        assert deployment.analytic(X).outputs == pytest.approx(wanted, abs=1e-12)


def test_no_flag_of_the_mapping_moves_the_outputs_of_spike_trains():
    model = spikeport.load(Path(__file__).parents[1] / "formats/v3-trains-model.safetensors")
    x = np.random.default_rng(0).random((6, 12, model.n_features)) < 0.4
    wanted = spikeport.predict(model, x).outputs
    for flags in ({}, {"weight_bits": 3}):
        how = {"profile": "loihi1", "calibration": x[:2], "plain": True, "cross_check": 0}
        report = spikeport.validate(model, x, save_spikes=True, **how, **flags)
        assert np.array_equal(report.spikes["analytic_outputs"], wanted)


def test_the_window_does_not_move_the_outputs_of_a_chips_own_weights():
    how = {"chip_weights": True, "time_unit": "us"}
    layers = [np.array([[63, 63, 63], [-63, 1, 1]])]
    short, long = (
        spikeport.map(layers, "brainscales2", X, window=window, **how).analytic(X).outputs
        for window in (2, 20)
    )
    assert np.array_equal(short, long)
    assert (short[:, 0] > short[:, 1]).all()
