"""`spikeport predict`."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, Unpack

import numpy as np

from mapper import Deployment
from mapper.options import SEEDS, in_range
from simulator import Chip
from snn_models.model import Model
from spikeport.access import write
from spikeport.analysis.validation.answer_checks import checked_outputs
from spikeport.analysis.validation.decisions import guesses
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.calls import Call
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import (
    AnyData,
    DataKeywords,
    ModelOrDeployment,
    Output,
    SeedKeywords,
    UnmappedKeywords,
)
from spikeport.commands.options import DataOptions
from spikeport.data.samples import Samples
from spikeport.data.tasks import task_of
from spikeport.errors import warn
from spikeport.readers.models import Reading, as_model, as_network
from spikeport.results.predictions import Predictions


class PredictKeywords(SeedKeywords, DataKeywords, UnmappedKeywords):
    pass


@declared
def predict(
    model: ModelOrDeployment,
    data: AnyData,
    output: Annotated[Output, "The CSV file to write."] = None,
    **keywords: Unpack[PredictKeywords],
) -> Predictions:
    """A model's answer for each sample or, for a deployment, the simulated chip's.

        print(spikeport.predict(deployment, x).prediction)

    `model` and `data` are as for `validate`, but no targets are needed. The answers are also
    written as CSV if `output` is given. `seed` draws an analog chip's instance. The result's
    `doubts` mark the samples that a warning concerns.
    """
    call = Call(predict, locals())
    reading = call.gathered(Reading)
    wanted = call.gathered(DataOptions, calibration=None, task=reading.task(keywords["task"]))
    call.input_files().check_outputs(output)
    given = reading.without_mapping(as_model(model, reading, partial(wanted.example, True)))
    given = wanted.settled(given)
    seed = in_range("--seed", keywords["seed"], *SEEDS)
    chip = given.instance(seed) if isinstance(given, Deployment) else Chip(seed)
    result = _answers(given, wanted.scored(given, optional_target=True), wanted.task, chip)
    if output is not None:
        write(output, result.to_csv())
    warn(result.warnings)
    return result


def _answers(
    given: Model | Deployment, samples: Samples, task: str | None, chip: Chip
) -> Predictions:
    network = as_network(given)
    settled = task_of(given, samples, task, check_targets=False)
    outputs, checks = checked_outputs(given, samples, settled, chip, "Predicting")
    numbers = np.arange(outputs.shape[-1])
    if settled == "classify":
        names, prediction = (
            _output_names(network),
            network.rule.predictions(outputs, network.class_names),
        )
    else:
        targets = network.training.target_columns if network.training else None
        names = targets if targets and len(targets) == len(numbers) else numbers.tolist()
        prediction = outputs[..., 0]
    source = f"the simulated {given.profile.name}" if isinstance(given, Deployment) else "the model"
    on_mapping = mapping_warnings(given) if isinstance(given, Deployment) else network.warnings
    guessed = guesses(network) if settled == "classify" else ()
    warnings = tuple(dict.fromkeys((*samples.warnings, *on_mapping, *guessed, *checks.warnings())))
    answers = (samples.numbers_of(), prediction, outputs, tuple(map(str, names)))
    return Predictions(source, *answers, checks.doubts(samples.numbers_of()), warnings)


def _output_names(network: Model) -> Sequence[Any]:
    """A lone output speaks for the second class. Outputs for positions keep their numbers."""
    names, count = network.class_names, network.n_outputs
    own = names and len(names) >= count and network.head.table is None
    return names[-count:] if names and own else range(count)
