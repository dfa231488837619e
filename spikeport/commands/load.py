"""`spikeport.load`."""

from functools import partial
from typing import Annotated, Any, Unpack

from mapper import Deployment
from snn_models.model import Model
from spikeport.commands.calls import Call
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import UnmappedKeywords
from spikeport.data.loading import example_samples
from spikeport.readers.models import Reading, as_model, warned_if_outdated


@declared
def load(
    path: Annotated[Any, "A model's or deployment's file, a nir.NIRGraph, or a torch module."],
    *,
    example: Annotated[Any, "A few samples of a torch module's data, in any form of DATA."] = None,
    **keywords: Unpack[UnmappedKeywords],
) -> Model | Deployment:
    """Open a model or a deployment. Loading never runs code from the file.

        model = spikeport.load("net.nir", framework="snntorch", reset="subtract")
        outputs = model(x)
        model = spikeport.load(module, example=x)  # it is run on these, and checked against them

    The keywords say what a file leaves out. A NIR graph of spike trains needs its `framework`, and
    often `dt` and `reset`. A checkpoint in the style of the paper's authors needs the bounds that
    its code clamps to or, if its weights are signed, `last_spike`.
    """
    reading = Call(load, locals()).gathered(Reading)
    samples = None if example is None else partial(example_samples, example, None, True, False)
    return warned_if_outdated(reading.without_mapping(as_model(path, reading, samples)))
