"""NeuroBench's metrics, which describe the model and no chip."""

from spikeport.results.records.base import Record


class NeuroBench(Record):
    footprint: int | None = None  # bytes
    connection_sparsity: float | None = None
    activation_sparsity: float | None = None
    effective_acs: float | None = None  # per sample, like the next two
    effective_macs: float | None = None
    dense_operations: float | None = None
