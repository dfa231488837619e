"""NeuroBench's metrics, which describe the model and no chip."""

from spikeport.results.records.base import Record


class NeuroBench(Record):
    footprint: int | None = None
    """The bytes of all parameters and buffers; for a NIR file, those of its nodes' parameters."""
    connection_sparsity: float | None = None
    """The share of the weights that are 0, to four decimals."""
    activation_sparsity: float | None = None
    """The share of neurons and steps without a spike, among the neurons that can fire."""
    effective_acs: float | None = None
    """Non-zero products of input and weight per sample, in layers fed only 0, 1 and −1."""
    effective_macs: float | None = None
    """The same in layers with any other input, such as currents or counts above 1."""
    dense_operations: float | None = None
    """All products per sample, zeros included, but without a convolution's padding."""
