"""That a deployment was fine-tuned, on what, and what it gained."""

from collections.abc import Iterator

from mapper.deployment.finetuned import Figures, Finetuned
from spikeport.results.measurements import Measurements
from spikeport.results.wording import Line, counted, number, percent

# Above this agreement tuning has little to win, and the start is mostly kept.
_GOOD_AGREEMENT, _LEAST_LOST = 0.97, 0.005
_FIGURES = {
    "agreement": ("agreement", percent),
    "accuracy": ("accuracy", percent),
    "mse": ("mean squared error", number),
    "output_error_rms": ("RMS output error", number),
    "synaptic_events": ("synaptic events", number),
}


def finetuning_lines(run: Finetuned) -> Iterator[Line]:
    aim = "the labels" if run.labels else "the model's answers"
    aim += " and at fewer events" if run.fewer_events else ""
    updates = counted(run.updates, "update")
    if run.updates < run.planned_updates:
        updates += f" of {run.planned_updates:,}, stopped early,"
    kept = f"update {run.kept_update:,} was kept, by"
    kept = kept if run.kept_update else "the start was kept, since no checkpoint beat it on"
    done = f"{updates} on {run.samples:,} samples of {run.data}, aimed at {aim}"
    yield "Fine-tuned", f"{done}{_where(run)}; {kept} {run.held_out_samples:,} held-out samples"
    if run.before and run.after and run.kept_update:
        scored = f"on {run.scored_samples:,} samples of {run.scored_data}"
        yield "Before, after", f"{_changes(run.before, run.after)}, {scored}"
    if run.labels:
        yield "Model alone", _model_alone(run.model_trained_as_long)


def _where(run: Finetuned) -> str:
    if run.run_on:
        return ", through run_on"
    return "" if run.instance_seed is None else f", on the instance of seed {run.instance_seed}"


def _changes(before: Figures, after: Figures) -> str:
    return ", ".join(
        f"{name} {shown(getattr(before, key))} to {shown(getattr(after, key))}"
        for key, (name, shown) in _FIGURES.items()
        if getattr(before, key) is not None
    )


def _model_alone(found: Figures | None) -> str:
    if found is None or (found.accuracy is None and found.mse is None):
        return "it was not measured how much of a gain is only that of training for longer"
    reached = f"an accuracy of {percent(found.accuracy)}"
    if found.accuracy is None:
        reached = f"a mean squared error of {number(found.mse)}"
    return f"trained as long with the labels and without this chip, the model reaches {reached}"


def finetuning_clause(report: Measurements) -> str:
    """For the verdict."""
    if kept := [run for run in report.mapping.finetuning if run.kept_update]:
        labels = " with labels" if any(run.labels for run in kept) else ""
        one = any(run.suits_one_instance for run in kept)
        return f", after fine-tuning{labels}{' for one chip instance' if one else ''}"
    return ""


def worth_finetuning(report: Measurements) -> bool:
    accuracy, mapping = report.accuracy, report.mapping
    if not mapping.can_be_finetuned or mapping.finetuning:
        return False
    if report.agreement is None:
        return (report.r2.analytic or 0) - (report.r2.deployed or 0) > _LEAST_LOST
    if accuracy.analytic is None or accuracy.deployed is None:
        return report.agreement < _GOOD_AGREEMENT
    lost = accuracy.analytic - accuracy.deployed
    return report.agreement < _GOOD_AGREEMENT and lost > _LEAST_LOST


def finetuning_advice(report: Measurements) -> str:
    """What follows the advice of --explain."""
    if any(run.kept_update for run in report.mapping.finetuning):
        return " Each effect was measured on a fresh mapping, without the fine-tuning."
    if not worth_finetuning(report):
        return ""
    return " The command finetune trains this deployment through the chip, and needs no labels."
