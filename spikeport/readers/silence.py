"""`--last-spike`, the time at which a model's silent neurons count as firing."""

from dataclasses import replace
from typing import Any

from mapper import Deployment
from mapper.options import in_range
from snn_models import Network
from spikeport.errors import InputError


def with_last_spike(given: Any, last_spike: float | None) -> Any:
    """A model or a deployment. One whose neurons always fire stays as it is."""
    if last_spike is None:
        return given
    time = in_range("--last-spike", last_spike, float, -1e99, 1e99)
    source = given.source if isinstance(given, Deployment) else None
    network = source.network if source else given
    if not isinstance(network, Network) or network.horizon:
        raise InputError(
            "--last-spike is for affine spiking networks that do not say what a silent neuron "
            "gives. This model is of another kind, or has a horizon that says so. Leave it out."
        )
    if not network.may_stay_silent or network.last_spike == time:
        return given
    if source is None:
        return replace(network, last_spike=time)
    if network.last_spike is not None:
        raise InputError(
            f"--last-spike is {time:g}, but this deployment was mapped for "
            f"{network.last_spike:g}. Leave it out, or give the model."
        )
    # A decoder that was fitted to the window's end for silence would now be wrong.
    decoder = given.host.original_decoder if given.coding.horizon else given.host.decoder
    source = replace(source, network=replace(network, last_spike=time), score=None)
    return given.changed(source=source, last_spike=time, horizon=None, decoder=decoder)
