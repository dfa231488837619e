"""Networks in the frameworks' own styles equal their forward pass, spike for spike.

The reference is the network itself, run in its author's loop on samples that the reader never saw.
"""

import numpy as np
import pytest
import torch

import spikeport
from tests.modules.styles import (  # noqa: F401
    norse_nets,
    rockpool_nets,
    sinabs_nets,
    snntorch_nets,
    spikingjelly_nets,
)
from tests.modules.styles.case import CASES, SAMPLES, STEPS, first, repeated, with_steps

OVER_STEPS = {
    "count": lambda y: y.sum(0),
    "mean": lambda y: y.mean(0),
    "max": lambda y: y.max(0),
    "last": lambda y: y[-1],
}


def by_sample_and_step(calls):
    given = torch.stack(calls) if len(calls) == STEPS else calls[0]
    if given.shape[:2] == (STEPS, SAMPLES):
        given = given.transpose(0, 1)
    return given.reshape(SAMPLES, STEPS, -1).numpy()


def forward_pass(case, x):
    """The result, and what each layer that has a threshold or a time constant gave."""
    net, gave = case.network().eval(), {}

    def note(name):
        return lambda _, __, y: gave.setdefault(name, []).append(first(y).clone())

    neurons = ("threshold", "v_threshold", "alpha_mem_calculated", "dt")
    for name, layer in torch.nn.Module.named_modules(net):
        if name and any(hasattr(layer, key) for key in neurons):
            layer.register_forward_hook(note(name))
    with torch.no_grad():
        y = case.run(net, x)
    return y.numpy(), {name: by_sample_and_step(calls) for name, calls in gave.items()}


def without_ties(model, rows, activity, gave):
    """The samples that agree throughout. Any other must first differ at a threshold."""
    agree = np.ones(SAMPLES, bool)
    spiking = [k for k, node in enumerate(model.nodes) if node.spiking and node.name in gave]
    assert spiking
    for step, level in ((step, level) for step in range(STEPS) for level in spiking):
        node = model.nodes[level]
        theirs = gave[node.name][:, step]
        differ = (activity[level].dense()[:, step, node.order] != theirs) & agree[:, None]
        if differ.any():
            reached = model.potentials(rows, activity, level)[:, step] / node.threshold
            reached = reached[:, node.order][differ]
            np.testing.assert_allclose(reached, reached.round().clip(1), 1e-5, err_msg=node.name)
            agree &= ~differ.any(axis=1)
    return agree


@pytest.mark.parametrize("name", CASES)
def test_a_network_equals_its_forward_pass(name):
    case = CASES[name]
    x = case.inputs(seed=1)
    y, gave = forward_pass(case, x)
    steps = {"steps": STEPS} if case.run in (repeated, with_steps) else {}
    model = spikeport.load(case.network(), example=case.inputs(seed=2), **steps)
    rows = model.checked_inputs(x.numpy())
    activity = model.run(rows)

    assert set(gave) <= set(model.level_names)
    agree = without_ties(model, rows, activity, gave)
    assert agree.sum() >= SAMPLES - 1
    for node, ours in zip(model.nodes, activity, strict=True):
        assert ours.dense().std(axis=0).any(), f"{node.name} does the same for all samples"
    expected = OVER_STEPS[model.readout](y) if y.ndim == 3 else y
    np.testing.assert_allclose(model(rows)[agree], expected[agree], rtol=1e-4, atol=1e-4)


def test_a_final_softmax_is_kept_on_the_way_to_a_chip():
    case = CASES["norse-RecurrentTutorial"]
    x = case.inputs(seed=1)
    deployment = spikeport.map(case.network(), "ideal", calibration=x)
    y, _ = forward_pass(case, x)
    np.testing.assert_allclose(spikeport.predict(deployment, x).outputs, y, atol=1e-4)
