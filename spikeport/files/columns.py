"""The samples in a table, as a model takes them."""

from affine_snn.model import Model
from affine_snn.origin import Names
from spikeport.files.samples import Samples
from spikeport.portable.columns import Columns as Columns, Request, by_columns
from spikeport.portable.tables import Table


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


def samples_of(
    table: Table,
    name: str,
    target: Columns,
    optional: bool,
    network: Model | None,
    columns: Names | None = None,
) -> Samples:
    request = request_for(network, target, optional, columns=columns)
    return Samples(**vars(by_columns(table, name, request)))


def label_columns(target: Columns, network: Model | None) -> list[str]:
    return request_for(network, target).labels
