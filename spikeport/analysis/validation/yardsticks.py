"""What an agreement is set beside, for a model whose spikes drift apart under any small change."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mapper import Deployment, DoesNotFitError, Runner
from mapper.spike_trains.long_run import LongRun, runs_in_pieces
from snn_base.values import Floats
from spikeport.data.samples import Samples
from spikeport.data.tasks import calibrated

WEIGHT_NOISE = 0.001


def yardsticks(
    deployment: Deployment, samples: Samples, seed: int
) -> dict[str, Callable[[Any], Floats]]:
    """What gives other outputs for some samples, by the report's key for their agreement."""
    source = deployment.known_source
    if (noisy := deployment.coding.noisy(source.network, WEIGHT_NOISE, seed)) is None:
        return {}
    found: dict[str, Callable[[Any], Floats]] = {"agreement_weight_noise": noisy}
    if approximation := deployment.coding.approximation(source.network):
        found["agreement_max_pools"] = approximation
    if not source.options.plain:
        options = replace(source.options, plain=True)
        # An importer learns nothing from samples but their length.
        few = replace(samples.subset(slice(samples.chunk_size(source.network))), y=None)
        with suppress(DoesNotFitError):
            network = deployment.coding.as_fed(source.network)
            plain = calibrated(network, few, options, None).draft(deployment.profile, options)
            found["agreement_plain"] = partial(_outputs, Runner(plain.suited_to(samples)))
    return found


def _outputs(runner: Runner, rows: Any) -> Floats:
    if not runs_in_pieces(runner, rows):
        return runner.run(rows).outputs
    for _ in (run := LongRun(runner, rows, None)):
        pass
    return run.recording().outputs
