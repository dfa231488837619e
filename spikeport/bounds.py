"""The papers' bounds for a network, each with what it is worth."""

import math
from typing import Any, cast

from mapper.options import in_range
from snn_models import Network
from snn_models.affine.bounds import (
    input_lipschitz,
    least_weight,
    output_distance,
    parameter_lipschitz,
    spike_distance,
)
from snn_models.affine.learning_bounds import (
    Family,
    rate_exponent,
    vc_piecewise_linear,
    vc_threshold,
)
from spikeport.errors import InputError
from spikeport.readers.models import as_network
from spikeport.results.inspection import Bound, Bounds, Status

__all__ = [
    "Bound",
    "Bounds",
    "Family",
    "input_lipschitz",
    "of",
    "output_distance",
    "parameter_lipschitz",
    "rate_exponent",
    "spike_distance",
    "vc_piecewise_linear",
    "vc_threshold",
]


def of(model: Any, samples: int | None = None, *, gap: float = 0.1, delta: float = 0.05) -> Bounds:
    """Every bound, for a training set of `samples`.

    `gap` is the generalisation gap to aim at and the covering's radius; a statement about
    samples may fail with the chance `delta`.
    """
    network = cast(Network, as_network(model))  # no other kind has a proof
    if network.no_proof:
        raise InputError(
            f"The theoretical bounds do not hold for this network: {network.no_proof}."
        )
    samples = None if samples is None else in_range("--samples", samples, int, 1, 10**18)
    gap, delta = in_range("gap", gap, float, 1e-9, 1), in_range("delta", delta, float, 1e-100, 1)
    family, obstacle = Family.around(network), _obstacle(network)
    found = _lipschitz(network, family) | _learning(family, samples, gap, delta)
    if obstacle:
        for name in found.keys() - {"input_lipschitz", "spike_lipschitz", "parameter_lipschitz"}:
            found[name] = found[name].model_copy(update={"status": "does not apply"})
    return Bounds(
        least_weight=family.least_weight,
        largest_parameter=family.largest_parameter,
        parameters=family.parameters,
        samples=samples,
        delta=delta,
        notes=_notes(family, obstacle, samples),
        **found | _maass(network),
    )


def _bound(
    source: str, meaning: str, value: float | None, status: Status | None = "holds"
) -> Bound:
    if value is None or not math.isfinite(value):
        value, status = None, None if value is None else "vacuous"
    return Bound(source=source, meaning=meaning, value=value, status=status)


def _lipschitz(network: Network, family: Family) -> dict[str, Bound]:
    spikes = parameter_lipschitz(network.depth, least_weight(network))
    return {
        "input_lipschitz": _bound("Theorem 13", "Outputs per input", input_lipschitz(network)),
        "spike_lipschitz": _bound("Proposition 14", "Spikes per weight or delay", spikes),
        "parameter_lipschitz": _bound("Theorem 18", "Outputs per parameter", family.lipschitz),
    }


def _learning(family: Family, samples: int | None, gap: float, delta: float) -> dict[str, Bound]:
    def risk(source: str, meaning: str, formula: Any) -> Bound:
        value = None if samples is None else formula(samples, delta)
        return _bound(source, meaning, value, "vacuous" if value and value >= 1 else "holds")

    def rate(meaning: str, kappa: float) -> Bound:
        title = f"r in risk ~ m^-r log m, {meaning}"
        return _bound("Theorem 34", title, rate_exponent(kappa), "up to a constant")

    covering, needed = family.log_covering_number(gap), family.samples_for(gap, delta)
    return {
        "log_covering_number": _bound("Theorem 21", f"ln covering number at {gap:g}", covering),
        "generalisation_gap": risk("Theorem 21", "Generalisation gap", family.gap),
        "samples_needed": _bound("Theorem 21", f"Samples for a gap of {gap:g}", needed),
        "excess_risk": risk("Theorem 22", "Risk beyond 4 × the least", family.excess_risk),
        "rate_sobolev": rate("two derivatives", family.features / 2),
        "rate_barron": rate("Barron class", 2),
    }


def _maass(network: Network) -> dict[str, Bound]:
    """For gates on the same graph, with the encoder's and decoder's rows as gates too."""
    gates = network.n_inputs + network.n_neurons + network.decoder.n_out
    edges = network.encoder.macs + network.n_synapses + network.decoder.weight.size
    linear = vc_piecewise_linear(network.n_features + gates + edges + 1)
    threshold = vc_threshold(gates + edges, gates)
    return {
        "vc_piecewise_linear": _bound(
            "Maass, Remark 3.3", "VC dimension of as many ReLU gates", linear, "up to a constant"
        ),
        "vc_threshold": _bound(
            "Maass, Remark 4.2", "VC dimension of threshold gates", threshold, "for comparison"
        ),
    }


def _obstacle(network: Network) -> str | None:
    if network.decoder.n_out != 1:
        return f"has {network.decoder.n_out} outputs"
    if network.clip is None or not 0 <= network.clip[0] <= network.clip[1] <= 1:
        return "is not clipped to it"
    return None


def _notes(family: Family, obstacle: str | None, samples: int | None) -> tuple[str, ...]:
    notes = [
        f"Theorems 18 to 34 assume inputs in [0, 1], and limits chosen before training; here "
        f"b = {family.least_weight:.3g} and B = {family.largest_parameter:.3g} are read off the "
        "network. Maass's bounds are for gates, not spiking neurons."
    ]
    if obstacle:
        notes.append(
            f"Theorems 21, 22 and 34 need one output in [0, 1], and this network {obstacle}. "
            "Their figures are only what the formulas give."
        )
    if samples is None:
        notes.append("For the gap and the risk, give the training set's size with --samples.")
    else:
        notes.append("Risks lie in [0, 1], so a bound of 1 or more is vacuous: it says nothing.")
    return tuple(notes)
