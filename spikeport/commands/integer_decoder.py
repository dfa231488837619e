"""`spikeport.integer_decoder`: labels on a host without floating point."""

from typing import Annotated, Any, Unpack

import numpy as np

from mapper import Deployment, Recording, Runner
from mapper.affine.integer_decoder import (
    MAX_BITS,
    IntegerDecoder,
    check_classifier,
    fit_integer_decoder,
    host_ticks,
)
from mapper.options import in_range
from snn_base.progress import progress
from snn_base.rows import chunk_size
from snn_base.values import Ints
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import AnyDeployment, TargetKeywords
from spikeport.data.loading import calibration_samples
from spikeport.data.samples import Samples
from spikeport.errors import InputError, warn
from spikeport.readers.models import as_deployment, as_network, warned_if_outdated

# Samples × output neurons, all of which are held at once.
MAX_TICKS = 100_000_000


@declared
def integer_decoder(
    deployment: AnyDeployment,
    calibration: Annotated[Any, "The data on which it must give the deployment's own labels."],
    *,
    bits: Annotated[int | None, "Bits per weight; by default the fewest that we find."] = None,
    **keywords: Unpack[TargetKeywords],
) -> IntegerDecoder:
    """Fit a decoder that gives a classifier's labels on a host without floating point.

        decoder = spikeport.integer_decoder(deployment, x_train)
        labels = decoder.labels(spikeport.decoder_ticks(spikeport.simulate(deployment, x)))

    An analog chip is taken without its faults. `save` stores the result.
    """
    deployment = warned_if_outdated(as_deployment(deployment, "integer_decoder"))
    samples = calibration_samples(calibration, deployment, keywords["target"])
    warn(samples.warnings)
    return fitted_to(deployment, samples, bits)


def fitted_to(deployment: Deployment, samples: Samples, bits: int | None = None) -> IntegerDecoder:
    check_classifier(as_network(deployment))
    if bits is not None:
        bits = in_range("bits", bits, int, 2, MAX_BITS)
    if (count := len(samples) * len(deployment.coding.outputs)) > MAX_TICKS:
        raise InputError(
            f"{samples.name} gives {count:,} output spikes; an integer decoder is fitted to at "
            f"most {MAX_TICKS:,}. Calibrate on fewer samples."
        )
    ticks, labels, runner = [], [], Runner(deployment)
    with progress("Simulating", len(samples)) as advance:
        for _, rows in samples.chunks(
            chunk_size(as_network(deployment), deployment.program.n_total)
        ):
            recording = runner.run(rows, advance=advance)
            ticks.append(decoder_ticks(recording))
            labels.append(deployment.rule.labels(recording.outputs)[:, 0])
    widths = range(bits or 2, (bits or MAX_BITS) + 1)
    with progress("Trying widths", len(widths)) as advance:
        given = np.concatenate(ticks), np.concatenate(labels)
        return fit_integer_decoder(deployment.host, *given, widths, advance)


def decoder_ticks(recording: Recording) -> Ints:
    """The output spikes of a recording, as the whole numbers that `IntegerDecoder.labels` takes."""
    return host_ticks(recording.deployment.coding, recording.shift, recording.chip_times)
