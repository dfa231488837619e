"""`spikeport.simulate` and `spikeport.enclose`: spikes, or bounds on them, without a report."""

from typing import Annotated, Unpack

from mapper import Recording, Runner
from mapper.options import SEEDS, in_range
from snn_base.progress import progress
from spikeport.analysis.proof.enclosure import Enclosure, Margins, Prover
from spikeport.analysis.validation.answer_checks import checked_recording
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import (
    AnyData,
    AnyDeployment,
    EngineKeywords,
    EventKeywords,
    LayoutKeywords,
    ProofKeywords,
    SeedKeywords,
)
from spikeport.data.loading import samples_to_run
from spikeport.data.tasks import task_of
from spikeport.errors import warn
from spikeport.readers.models import Reading, as_deployment, warned_if_outdated


class SimulateKeywords(SeedKeywords, EngineKeywords, LayoutKeywords, EventKeywords, total=False):
    chip: Annotated[int | None, Flag(default=0)]
    """Which instance of an analog chip to draw from the seed; None has no random faults."""


@declared
def simulate(
    deployment: AnyDeployment, data: AnyData, **keywords: Unpack[SimulateKeywords]
) -> Recording:
    """Run a deployment on all of `data` at once, and return its spikes and outputs.

        outputs = spikeport.simulate(deployment, x).outputs

    Unlike `validate`, this scores nothing. `save` and `to_neo` take the recording.
    """
    reading = Call(simulate, locals()).gathered(Reading)
    deployment = reading.applied(as_deployment(deployment, "simulate"))
    rows = samples_to_run(deployment, data, layout=keywords["layout"])
    deployment = deployment.suited_to(rows)
    seed, chip = in_range("seed", keywords["seed"], *SEEDS), keywords["chip"]
    instance = None if chip is None else deployment.instance(seed, in_range("chip", chip, *SEEDS))
    with progress("Simulating", len(rows)) as advance:
        recording = Runner(deployment, keywords["engine"]).run(rows, instance, advance=advance)
    checks = checked_recording(
        recording, rows, task_of(deployment, rows, None, check_targets=False)
    )
    warn([*mapping_warnings(deployment), *checks.warnings()])
    return recording


@declared
def enclose(
    deployment: AnyDeployment, data: AnyData, **keywords: Unpack[ProofKeywords]
) -> Enclosure:
    """Proven bounds on each sample's spike times, for every chip within the profile's tolerances.

        bounds = spikeport.enclose(deployment, x, weight_tolerance=0.01)

    The proof needs an affine spiking network with positive weights.
    """
    margins = Margins(**keywords)
    deployment = warned_if_outdated(as_deployment(deployment, "enclose"))
    return Prover(deployment, margins)(samples_to_run(deployment, data).rows())
