"""Agreement, accuracy and changed labels."""

from collections.abc import Iterator

from spikeport.results.measurements import Measurements
from spikeport.results.records.answers import Chips, Decision, Labels, Unseen
from spikeport.results.tables import Column, Table
from spikeport.results.wording import Line, counted, number, percent


def decided(decision: Decision) -> str:
    if decision.rule == "per position":
        return "one for each position; shares count positions"
    cut = "its threshold" if decision.threshold is None else f"{decision.threshold:g}"
    if decision.rule == "multi-label":
        return f"each output above {cut} says yes; a sample counts only if all its labels match"
    if decision.threshold is None:
        return "the class of the largest output"
    return f"the second of two classes if its output is above {cut}"


def answer_lines(report: Measurements) -> Iterator[Line]:
    decision = report.decision
    if decision and (decision.threshold is not None or report.labels is None):
        yield "Labels", decided(decision)
    if report.agreement is not None:
        text = f"{percent(report.agreement)} of the analytic labels"
        if report.agreement_original_decoder != report.agreement:
            text += f" ({percent(report.agreement_original_decoder)} with the original decoder)"
        if report.agreement_plain is not None and not report.mapping.options["plain"]:
            text += f"; --plain keeps {percent(report.agreement_plain)}"
            text += " on a chip without mismatch or noise" if report.chips else ""
        if report.agreement_max_pools is not None:
            text += f"; the chip's max-pools alone keep {percent(report.agreement_max_pools)}"
        if report.agreement_weight_noise is not None:
            kept = percent(report.agreement_weight_noise)
            text += f"; the model itself keeps {kept} under 0.1 % of noise on its weights"
        if decision and decision.label_agreement is not None:
            text += f"; {percent(decision.label_agreement)} of the single yes-or-no answers"
        yield "Agreement", text
    accuracy = report.accuracy
    if accuracy.deployed_interval:
        low, high = map(percent, accuracy.deployed_interval)
        deployed = f"{percent(accuracy.deployed)} deployed (95 % interval {low} to {high})"
        yield "Accuracy", f"{deployed}, {percent(accuracy.analytic)} analytic"
    if (area := report.roc_auc).deployed is not None:
        yield "ROC AUC", f"{area.deployed:.4f} deployed, {area.analytic:.4f} analytic"
    if report.mse.deployed is not None:
        yield (
            "MSE",
            f"{number(report.mse.deployed)} deployed, {number(report.mse.analytic)} analytic",
        )
    if (r2 := report.r2).deployed is not None:
        yield "R²", f"{r2.deployed:.4f} deployed, {r2.analytic:.4f} analytic"
    if report.samples_seen_in_training and report.unseen:
        yield "Not trained on", _unseen(report.unseen)
    if report.clamped:
        share = percent(report.clamped.weights_changed)
        yield "Clamped", f"{share} of the spiking weights were changed by --weight-bounds"
    if (chips := report.chips) and chips.count > 1:
        yield "Instances", f"means and largest values cover all {chips.count}; {spread(chips)}"


def _unseen(unseen: Unseen) -> str:
    text, accuracy, mse = f"{unseen.samples:,} of the scored samples", unseen.accuracy, unseen.mse
    if accuracy.deployed is not None:
        text += f"; accuracy {percent(accuracy.deployed)} deployed"
        text += f", {percent(accuracy.analytic)} analytic"
    if mse.deployed is not None:
        text += f"; MSE {number(mse.deployed)} deployed, {number(mse.analytic)} analytic"
    return text


def spread(chips: Chips) -> str:
    agreement, error = chips.agreement, chips.output_error_rms
    if agreement:
        return f"agreement from {percent(agreement.min)} to {percent(agreement.max)}"
    return f"RMS output error from {number(error.min)} to {number(error.max)}"


def label_tables(report: Measurements, labels: Labels) -> list[Table]:
    def name(output: int | None) -> str | None:
        if output is None:
            return None
        return report.class_names[output] if report.class_names else str(output)

    titles = {"label": "True label", "analytic": "Analytic", "deployed": "Deployed"}
    columns = [Column("sample", "Sample", str), *(Column(*pair, str) for pair in titles.items())]
    rows = [[change.sample, *(name(change[key]) for key in titles)] for change in labels.changes]
    title = f"{counted(labels.changed, 'sample')} changed their label"
    over = f", summed over {labels.instances} chip instances" if labels.instances > 1 else ""
    if over:
        title = f"{counted(labels.changed, 'changed label')}{over}"
        columns.append(Column("chip", "Chip instance"))
        rows = [[*row, change.chip] for row, change in zip(rows, labels.changes, strict=True)]
    title += f"; the first {len(rows):,}" if len(rows) < labels.changed else ""
    found = [Table("changed", title, columns, rows)]
    if labels.confusion:
        names = [str(name(output)) for output in range(len(labels.confusion))]
        columns = [Column(labels.confusion_rows, titles[labels.confusion_rows], str)]
        columns += [Column(f"deployed_{each}", each) for each in names]
        rows = [[each, *row] for each, row in zip(names, labels.confusion, strict=True)]
        title = f"Confusion matrix{over}: a column per deployed label"
        found.append(Table("confusion", title, columns, rows))
    return found
