"""`spikeport.threshold_errors`, and mapping again for the one chip that has them."""

from dataclasses import replace
from typing import Annotated, Any, Unpack, cast

import numpy as np

from mapper import Deployment, Runner
from mapper.affine.chip_weights import threshold_factors
from mapper.affine.mapping import AffineMapper
from mapper.calibration import Calibration
from snn_base.values import Floats
from snn_models import Network
from spikeport.analysis.validation.recorded import Recorded
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import AnyData, AnyDeployment, TargetKeywords, TimeUnitKeywords
from spikeport.data.loading import samples_to_run
from spikeport.errors import InputError
from spikeport.readers.models import as_deployment, warned_if_outdated

_MOST_SAMPLES = 2000
_FOR_ONE_CHIP = (
    "This deployment makes up for the threshold errors of one recorded chip, on which each neuron "
    "must keep its circuit. Simulated instances are other chips, so judge it with --recorded."
)


class MismatchKeywords(TimeUnitKeywords, TargetKeywords):
    pass


@declared
def threshold_errors(
    deployment: AnyDeployment,
    data: AnyData,
    recorded: Annotated[Any, "The spikes that one analog chip gave for the data."],
    **keywords: Unpack[MismatchKeywords],
) -> Floats:
    """For each neuron of one analog chip, estimate by what share its threshold is too high.

        errors = spikeport.threshold_errors(deployment, x, "spikes.csv", time_unit="us")

    It is NaN for a neuron that was not recorded, or that fired in fewer than 10 samples.
    """
    deployment = warned_if_outdated(as_deployment(deployment, "--recorded"))
    if deployment.program.neuron.step:
        raise InputError(
            f"{deployment.profile.name} is digital, so its thresholds have no errors to estimate. "
            "Give the recording to validate instead."
        )
    samples = samples_to_run(deployment, data, keywords["target"], optional_target=True)
    recording = Recorded(recorded, keywords["time_unit"], deployment, samples)
    if recording.follows_the_data is False:
        raise InputError(
            f"{recording.name} does not vary with {samples.name} as a simulation does. Give the "
            "data that was played, in the same order, with --input-data."
        )
    indices = np.unique(recording.list.sample)[:_MOST_SAMPLES]
    rows = replace(samples, chosen=indices).rows()
    # The nominal chip stands in for the neurons that were not recorded.
    simulated = Runner(deployment).run(rows).chip_times
    times = np.where(recording.neurons, recording.spikes(rows, indices).chip_times, simulated)
    return threshold_factors(deployment.program, times, recording.neurons) - 1


def for_that_chip(played: Deployment, errors: Floats, calibration: Calibration) -> Deployment:
    source, measured = played.known_source, int(np.isfinite(errors).sum())
    if not measured or not calibration.makes_up_for_thresholds:
        raise InputError(
            "Mapping for one chip needs a spiking network, and neurons that fired in at least 10 "
            "recorded samples. Record more, or use validate --fit-decoder."
        )
    factors = 1 + np.nan_to_num(errors)
    mapper = AffineMapper(cast(Network, source.network), played.profile, source.options)
    deployment = calibration.deploy_with(replace(mapper, threshold_factors=factors), played.window)
    source, spread = deployment.known_source, np.sqrt(np.nanmean(errors**2))
    passes = (
        *source.passes,
        f"threshold errors of {measured:,} neurons (RMS {100 * spread:.1f} %)",
    )
    source = replace(source, passes=passes, warnings=(*source.warnings, _FOR_ONE_CHIP))
    return calibration.placed(deployment.changed(source=source))
