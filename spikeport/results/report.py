"""What `validate` returns, and the order in which it shows the topics."""

from spikeport.results.brief import brief
from spikeport.results.measurements import Measurements
from spikeport.results.tables import Table
from spikeport.results.terminal import Printed, blocks, lines, paragraph, table
from spikeport.results.topics.answers import answer_lines, label_tables
from spikeport.results.topics.bill import bill_lines, energy_table
from spikeport.results.topics.budget import budget_lines, budget_table
from spikeport.results.topics.checks import check_lines
from spikeport.results.topics.mapping import core_table, mapping_lines, traffic_table
from spikeport.results.topics.neurobench import neurobench_lines
from spikeport.results.topics.proof import proof_lines
from spikeport.results.topics.spikes import count_table, level_table, spike_lines
from spikeport.results.wording import Line

GLOSSARY = (
    '"Analytic" is what the model itself computes, and "deployed" what the chip does. "Agreement" '
    'is the share of samples that get the same label from both. The "window" is the time that the '
    'chip allows for the spikes, and "deviation" is how far a spike moves, as a share of it.'
)


class Report(Printed, Measurements):
    """How far a deployment's spikes and answers are from its model's, and what they cost."""

    def text(self, verbose: bool = False) -> str:
        parts = [paragraph(self.verdict), paragraph(GLOSSARY) if verbose else ""]
        parts += [headline(self), lines(terminal_lines(self, verbose))]
        if (verbose or self.recorded) and (len(self.levels) > 1 or self.levels[0].name):
            parts.append(table(level_table(self)))
        if self.budget:
            parts += [table(budget_table(self.budget)), lines(budget_lines(self.budget))]
        return blocks(*parts)


def terminal_lines(report: Measurements, verbose: bool) -> list[Line]:
    facts = main_lines(report) if verbose else brief(report, main_lines(report))
    if proof := report.proof:
        if verbose or proof.weight_tolerance or proof.input_radius or proof.spikes_outside:
            facts += proof_lines(proof)
    elif verbose and report.no_proof:
        facts.append(("Proven", f"nothing: {report.no_proof}"))
    return facts


def headline(report: Measurements) -> str:
    origin = "recorded spikes" if report.recorded else f"{report.engine} engine"
    return f"{report.profile}: {report.samples:,} samples of {report.data}, {origin}"


def main_lines(report: Measurements) -> list[Line]:
    return [
        *([("Convention", report.convention)] if report.convention else []),
        *([("Module", report.module_check)] if report.module_check else []),
        *answer_lines(report),
        *spike_lines(report),
        *neurobench_lines(report.neurobench),
        *bill_lines(report),
        *mapping_lines(report.mapping, report.timing, report.placement, report.bottleneck),
        *check_lines(report),
    ]


def report_tables(report: Measurements) -> list[Table]:
    tables = [level_table(report), count_table(report)]
    tables += [budget_table(report.budget)] if report.budget else []
    tables += label_tables(report, report.labels) if report.labels else []
    tables += [] if report.energy.lower_bound_joules is None else [energy_table(report)]
    placement = report.placement
    return [*tables, core_table(placement), traffic_table(placement)] if placement else tables
