"""NeuroBench's metrics."""

from collections.abc import Iterator

from spikeport.results.records.neurobench import NeuroBench
from spikeport.results.wording import Line, number


def neurobench_lines(found: NeuroBench) -> Iterator[Line]:
    if found.footprint is None:
        return
    shares = {"connection": found.connection_sparsity, "activation": found.activation_sparsity}
    sizes = [f"footprint {found.footprint:,} bytes"]
    sizes += [f"{key} sparsity {share:.4f}" for key, share in shares.items() if share is not None]
    work = (
        f"{number(found.effective_acs)} effective accumulates, {number(found.effective_macs)} "
        f"effective multiply-adds and {number(found.dense_operations)} dense operations per sample"
    )
    work = "its operations are unknown" if found.dense_operations is None else work
    yield "NeuroBench", f"{', '.join(sizes)}; {work}"
