"""A deployment as the plain arrays that `scripts/host.py` reads. Time counts steps."""

from typing import Any

import numpy as np

from mapper import Deployment
from snn_models.model import LAYOUTS
from snn_models.origin import Task
from spikeport.analysis.energy.energy import seconds
from spikeport.analysis.validation import decisions
from spikeport.analysis.validation.answer_checks import expected_of
from spikeport.analysis.validation.warnings import mapping_warnings

# NEST counts time in microseconds; a chip with a finer step runs as a slowed-down copy.
_SLOWED_STEP_MS = 0.01


def parameters(deployment: Deployment) -> dict[str, Any]:
    program, host, coding = deployment.program, deployment.host, deployment.coding
    network = deployment.source.network if deployment.source else None
    training = network.training if network else None
    step = program.clock.window / program.steps
    sizes = [level.stop - level.start for level in program.level_slices]
    sources, targets, weights, delays = program.synapses()
    arrays = {
        "target_columns": np.array((training and training.target_columns) or (), str),
        "head": host.head.to_json(),
        "decoder_weight": host.decoder.weight,
        "decoder_bias": host.decoder.bias,
        "outputs": coding.outputs,
        "references": coding.references,
        "input_shape": np.array((network and network.input_shape) or (), int),
        "levels": np.repeat(np.arange(len(sizes)), sizes),
        "window": coding.window,
        "step_ms": _step_ms(seconds(program, step)),
        "lags": coding.lags / step,
        "sources": sources,
        "targets": targets,
        "delays": delays,
    }
    if program.profile.clockless:
        return arrays | {"weights": weights, "thresholds": program.thresholds[program.spiking]}
    if neuron := program.profile.continuous:
        thresholds = program.thresholds * (1 + program.profile.noise.threshold_bias)
        taus = {"tau_mem": neuron.tau_mem / step, "tau_syn": neuron.tau_syn / step}
        return arrays | taus | {"weights": weights * step / thresholds[targets]}
    rule, spiking = program.profile.stepped, program.spiking
    assert rule is not None
    return arrays | {
        "weights": weights,
        "thresholds": program.thresholds[spiking],
        "spikes_per_step": np.where(program.readouts[spiking], 1, rule.spikes_per_step),
        "latency": rule.latency,
        "input_latency": rule.input_latency,
    }


def on_samples(deployment: Deployment, task: Task) -> dict[str, Any]:
    """How to read the samples, what to check them against, and what to warn of in any case."""
    expected, features = expected_of(deployment, task), deployment.coding.n_features
    warnings = list(mapping_warnings(deployment))
    orders = np.tile(np.arange(features), (len(LAYOUTS), 1))
    guesses: list[str | None] = [None, None]  # for flat rows, and for samples in its own shape
    names = deployment.source.network.class_names if deployment.source else deployment.head.classes
    if network := deployment.source and deployment.source.network:
        orders = np.array([network.in_layout(orders[:1], name)[0].ravel() for name in LAYOUTS])
        shapes = ((features,), network.input_shape or (features,))
        guesses = [network.in_layout(np.zeros((1, *shape)))[1] for shape in shapes]
        warnings += decisions.guesses(network) if task == "classify" else ()
    return {
        "task": task,
        "head": deployment.head.to_json(),
        "class_names": np.array(names or (), str),
        "columns": np.array(deployment.columns or (), str),
        "layout_orders": orders,
        "layout_guesses": np.array([guess or "" for guess in guesses]),
        "warnings": np.array(warnings, str),
        **{
            f"expected_{name}": value
            for name, value in expected._asdict().items()
            if name != "rule"
        },
    }


def _step_ms(step_s: float | None) -> float:
    microseconds = 1e6 * (step_s or 0)
    whole = round(microseconds)
    return whole / 1000 if whole and abs(microseconds - whole) < 1e-9 else _SLOWED_STEP_MS
