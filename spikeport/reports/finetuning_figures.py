"""The curve of a fine-tuning run."""

from typing import TYPE_CHECKING

from mapper.deployment.finetuned import Finetuned
from spikeport.reports.canvas import BLUE, GREY, ORANGE, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def finetuning_curve(run: Finetuned, classifies: bool) -> "Figure":
    figure, panels = new_figure(3.0, 3)
    updates = [each.update for each in run.curve]
    loss, answers, events = panels
    loss.plot(updates, [each.loss for each in run.curve], ".-", color=GREY)
    loss.set(ylabel="Loss")
    for key, against, color in (("agreement", "model", BLUE), ("accuracy", "targets", ORANGE)):
        if None not in (shares := [getattr(each, key) for each in run.curve]):
            label = key if classifies else f"against the {against}"
            answers.plot(updates, [100 * each for each in shares], ".-", color=color, label=label)
    answers.set(ylabel="Labels (%)" if classifies else "R² (%)")
    events.plot(updates, [each.synaptic_events for each in run.curve], ".-", color=GREY)
    events.set(ylabel="Synaptic events per sample")
    events.set_ylim(0, 1.08 * max(each.synaptic_events for each in run.curve) or 1)
    for axes in panels:
        label = "kept" if axes is answers else ""
        axes.axvline(run.kept_update, color="black", linewidth=0.8, linestyle=":", label=label)
        axes.set(xlabel="Update")
    loss.set_title(f"On {run.held_out_samples:,} held-out samples", loc="left")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure
