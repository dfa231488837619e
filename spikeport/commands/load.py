"""`spikeport.load`."""

from typing import Annotated, Any, Unpack

from mapper import Deployment
from snn_models.model import Model
from spikeport.commands.calls import Call
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import UnmappedKeywords
from spikeport.readers.models import Reading, as_model, warned_if_outdated


@declared
def load(
    path: Annotated[Any, "The file of a model or of a deployment, or a nir.NIRGraph."],
    **keywords: Unpack[UnmappedKeywords],
) -> Model | Deployment:
    """Open a model or a deployment. Loading never runs code from the file.

        model = spikeport.load("net.nir", framework="snntorch", reset="subtract")
        outputs = model(x)

    The keywords say what a file leaves out. A NIR graph of spike trains needs its `framework`, and
    often `dt` and `reset`. A checkpoint in the style of the paper's authors needs the bounds that
    its code clamps to or, if its weights are signed, `last_spike`.
    """
    reading = Call(load, locals()).gathered(Reading)
    return warned_if_outdated(reading.without_mapping(as_model(path, reading)))
