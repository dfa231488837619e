"""`spikeport inspect` and `spikeport profiles`."""

from typing import Annotated, Unpack, overload

import numpy as np

from hardware_profiles import Profile, load_profile
from hardware_profiles.loading import builtin_names
from mapper import Deployment
from snn_base.projections import Projection
from snn_models.model import Model
from snn_models.origin import TrainingRecord
from spikeport import bounds as paper
from spikeport.access import PathLike
from spikeport.analysis.energy.bill import mapping_summary, placement, timing
from spikeport.analysis.validation.decisions import decision
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import ModelOrDeployment, ReadingKeywords
from spikeport.readers.models import Reading, as_model, as_network, warned_if_outdated
from spikeport.results.inspection import (
    DeploymentSummary,
    Inspection,
    LevelSummary,
    TrainingSummary,
)


@declared
def inspect(
    model: ModelOrDeployment,
    *,
    samples: Annotated[int | None, "The size of the training set, which some bounds need."] = None,
    **keywords: Unpack[ReadingKeywords],
) -> Inspection:
    """Describe a model or a deployment, with the theoretical bounds that apply to it.

        print(spikeport.inspect("net.onnx"))

    The result has the sizes, weights and delays of each level, and for a deployment its timing
    and its placement on the chip. Nothing is simulated, so no data is needed.
    """
    reading = Call(inspect, locals()).gathered(Reading)
    given = warned_if_outdated(as_model(model, reading))
    return described(given, None if as_network(given).no_proof else paper.of(given, samples))


def described(given: Model | Deployment, bounds: paper.Bounds | None = None) -> Inspection:
    network = as_network(given)
    named = zip(network.levels, network.level_names, network.neurons_by_level, strict=True)
    return Inspection(
        features=network.n_features,
        inputs=network.n_inputs,
        neurons=sum(network.neurons_by_level),
        output_neurons=len(network.outputs),
        outputs=network.n_outputs,
        head=tuple(step.function for step in network.head.steps),
        class_names=network.class_names,
        decision=decision(network.rule) if network.head.classifies else None,
        synapses=network.n_synapses,
        size=network.size,
        parameters=network.parameters,
        depth=network.depth,
        clip=network.clip,
        levels=tuple(_level(level, *parts) for level, parts in enumerate(named, start=1)),
        training=_training(network.training) if network.training else None,
        deployment=_deployment(given) if isinstance(given, Deployment) else None,
        bounds=bounds,
    )


def _training(record: TrainingRecord) -> TrainingSummary:
    kept = {
        name: getattr(record, name) for name in TrainingSummary.model_fields.keys() - {"samples"}
    }
    return TrainingSummary(samples=len(record.sample_hashes), **kept)


def _deployment(deployment: Deployment) -> DeploymentSummary:
    return DeploymentSummary(
        profile=deployment.profile.name,
        window=deployment.window,
        timing=timing(deployment),
        mapping=mapping_summary(deployment),
        placement=placement(deployment.program),
    )


def _level(level: int, synapses: Projection, name: str | None, neurons: int) -> LevelSummary:
    weights = np.concatenate([part.weights[part.weights != 0] for part in synapses.parts] or [[0]])
    delays = getattr(synapses, "delays", None)
    return LevelSummary(
        level=level,
        name=name,
        neurons=neurons,
        synapses=int(synapses.fan_in.sum()),
        fan_in=int(synapses.fan_in.max()),
        weights=(weights.min(), weights.max()) if len(weights) else (0, 0),
        delays=None if delays is None else (delays.min(), delays.max()),
    )


@overload
def profiles() -> dict[str, Profile]: ...
@overload
def profiles(name: PathLike) -> Profile: ...
@declared
def profiles(
    name: Annotated[
        PathLike | None, Flag(argument=True), "A built-in profile or a TOML file."
    ] = None,
) -> Profile | dict[str, Profile]:
    """The description of one chip or, without `name`, of all the built-in ones, by name.

    spikeport.save(spikeport.profiles("loihi1"), "my-chip.toml")  # a file to start from
    """
    if name is None:
        return {each: load_profile(each) for each in builtin_names()}
    return load_profile(name)
