"""`spikeport.simulate` and `spikeport.enclose`: spikes, or bounds on them, without a report."""

from typing import Any

from mapper import Recording, Runner
from mapper.options import SEEDS, in_range
from simulator import Chip
from snn_base.progress import progress
from spikeport.analysis.proof.enclosure import Enclosure, Margins, Prover
from spikeport.analysis.validation.answer_checks import checked_recording
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.data.loading import samples_to_run
from spikeport.data.tasks import task_of
from spikeport.errors import warn
from spikeport.readers.models import Reading, as_deployment, warned_if_outdated


def simulate(
    deployment: Any,
    data: Any,
    *,
    engine: str = "native",
    seed: int = 0,
    chip: int | None = 0,
    layout: str | None = None,
    duration: float | None = None,
    time_origin: str | None = None,
) -> Recording:
    """Run a deployment on all of `data` at once.

    On an analog profile, `seed` and `chip` name the instance; `chip=None` has no random faults.
    """
    deployment = as_deployment(deployment, "simulate")
    deployment = Reading(duration=duration, time_origin=time_origin).applied(deployment)
    rows = samples_to_run(deployment, data, layout=layout)
    deployment = deployment.suited_to(rows)
    seed = in_range("seed", seed, *SEEDS)
    instance = None if chip is None else Chip(seed, in_range("chip", chip, *SEEDS))
    with progress("Simulating", len(rows)) as advance:
        recording = Runner(deployment, engine).run(rows, instance, advance=advance)
    checks = checked_recording(
        recording, rows, task_of(deployment, rows, None, check_targets=False)
    )
    warn([*mapping_warnings(deployment), *checks.warnings()])
    return recording


def enclose(
    deployment: Any, data: Any, *, weight_tolerance: float = 0.0, input_radius: float = 0.0
) -> Enclosure:
    """Bounds that hold on every chip within the profile's tolerances.

    They also cover every weight within the share `weight_tolerance` of its deployed value, and
    every input whose features are within `input_radius` of the sample's.
    """
    margins = Margins(weight_tolerance, input_radius)
    deployment = warned_if_outdated(as_deployment(deployment, "enclose"))
    return Prover(deployment, margins)(samples_to_run(deployment, data).rows())
