"""What a model asks of a table's columns."""

from snn_models.model import Model
from snn_models.origin import Names
from spikeport.portable.columns import Columns as Columns, Request


def request_for(
    network: Model | None,
    target: Columns,
    optional: bool = False,
    spike_inputs: int | None = None,
    columns: Names | None = None,
) -> Request:
    """`columns` are the names that bind, in place of those that `network` was trained on."""
    training = network.training if network else None
    return Request(
        target,
        optional,
        features=network.n_features if network else None,
        columns=columns or (training.columns if training else None),
        target_columns=training.target_columns if training else None,
        spike_inputs=spike_inputs,
    )
