"""`spikeport predict`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mapper import Deployment
from mapper.options import SEEDS, in_range
from simulator import Chip
from snn_models.model import Model
from spikeport.access import InputFiles, PathLike, write
from spikeport.analysis.validation.answer_checks import checked_outputs
from spikeport.analysis.validation.decisions import guesses
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.options import DataOptions
from spikeport.data.tasks import task_of
from spikeport.errors import warn
from spikeport.portable.columns import Columns
from spikeport.readers.author_style import Bounds
from spikeport.readers.labelling import Classes
from spikeport.readers.models import Choices, Reading, as_model, as_network
from spikeport.results.predictions import Predictions


def predict(
    model: Any,
    data: Any,
    output: PathLike | None = None,
    *,
    task: str | None = None,
    target: Columns = None,
    layout: str | None = None,
    limit: int | None = None,
    seed: int = 0,
    weight_bounds: Bounds = None,
    max_delay: float | None = None,
    last_spike: float | None = None,
    framework: str | None = None,
    dt: float | None = None,
    reset: str | None = None,
    convention: Choices = None,
    readout: str | None = None,
    bin: float | None = None,
    carry_over: bool = False,
    duration: float | None = None,
    time_origin: str | None = None,
    input: str | None = None,
    output_name: str | None = None,
    classes: Classes = None,
    threshold: float | None = None,
) -> Predictions:
    """A model's answer for each sample or, for a deployment, the simulated chip's.

    They are also written as CSV if `output` is given. `seed` draws an analog chip's instance.
    The result's `doubts` mark the samples that a warning concerns.
    """
    reading = Reading.of(locals())
    task = reading.task(task)
    InputFiles.of(predict, locals()).check_outputs(output)
    wanted = DataOptions(data, None, target, task, limit, layout)
    given = wanted.settled(as_model(model, reading, partial(wanted.example, True)))
    network, chip = as_network(given), Chip(in_range("--seed", seed, *SEEDS))
    samples, training = wanted.scored(given, optional_target=True), network.training
    settled = task_of(given, samples, task, check_targets=False)
    outputs, checks = checked_outputs(given, samples, settled, chip, "Predicting")
    numbers = np.arange(outputs.shape[1])
    if settled == "classify":
        names, prediction = (
            _output_names(network),
            network.rule.predictions(outputs, network.class_names),
        )
    else:
        targets = training.target_columns if training else None
        names = targets if targets and len(targets) == len(numbers) else numbers.tolist()
        prediction = outputs[:, 0]
    source = f"the simulated {given.profile.name}" if isinstance(given, Deployment) else "the model"
    on_mapping = mapping_warnings(given) if isinstance(given, Deployment) else network.warnings
    guessed = guesses(network) if settled == "classify" else ()
    warnings = tuple(dict.fromkeys((*samples.warnings, *on_mapping, *guessed, *checks.warnings())))
    answers = (samples.numbers_of(), prediction, outputs, tuple(map(str, names)))
    result = Predictions(source, *answers, checks.doubts(samples.numbers_of()), warnings)
    if output is not None:
        write(output, result.to_csv())
    warn(warnings)
    return result


def _output_names(network: Model) -> Sequence[Any]:
    """A lone output speaks for the second class. Outputs for positions keep their numbers."""
    names, count = network.class_names, network.n_outputs
    own = names and len(names) >= count and network.head.table is None
    return names[-count:] if names and own else range(count)
