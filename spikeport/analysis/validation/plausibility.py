"""Warnings for results that are computed rightly, but may not mean what they seem to."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from mapper import Deployment, Source
from snn_base.sequences import Sequences
from snn_models.model import Model
from spikeport.analysis.validation.answers import wilson_interval
from spikeport.analysis.validation.decisions import guesses
from spikeport.data.samples import Samples
from spikeport.results.report import Report

# Fewer samples than this say too little about a whole model.
_FEWEST_SAMPLES = 20
# A network is near chance if it avoids less than this share of a guess's error.
_LEAST_SKILL = 0.2
# How far a score may fall below that of training: in accuracy, beyond both 95 % intervals, and
# as a factor on the mean squared error.
_ACCURACY_DROP, _MSE_FACTOR = 0.05, 4
# The calibration samples are often those of training, on which a model does better than on others.
_OVERFIT = 3
_PROBE_SAMPLES = 200
# Training leaves some weights just past their bounds; a misread checkpoint has many far past them.
_MANY_CLAMPED, _FAR_CLAMPED = 0.05, 0.1
# A silent chip does about as well if it errs at most this factor more, or if its outputs, apart
# from a constant, miss at most this share of the analytic outputs' spread.
_AS_GOOD, _LITTLE_LEFT = 1.1, 0.05

_MISREAD = (
    "The model or the data may have been misread. Check the scale, order and orientation of the "
    "inputs and the numbering of the classes, and give your own code's outputs with --expect."
)


def on_results(report: Report, deployment: Deployment, samples: Samples) -> Iterator[str]:
    if report.task == "classify":
        yield from guesses(deployment.known_source.network, samples.targets)
    if seen := report.samples_seen_in_training:
        yield _on_seen_samples(report, seen)
    if report.samples >= _FEWEST_SAMPLES:
        better = _better_arranged(report, deployment, samples)
        if (
            poor := better
            or _near_chance(report)
            or _below_earlier_scores(report, deployment.known_source)
        ):
            yield f"{poor} {_MISREAD}"
        yield from _on_a_silent_chip(report)


def on_clamping(network: Model) -> Iterator[str]:
    clamping = network.clamping
    if clamping is None:
        return
    if clamping.weights_changed > _MANY_CLAMPED and clamping.relative_change > _FAR_CLAMPED:
        yield (
            f"--weight-bounds changed {_percent(clamping.weights_changed)} of the spiking weights, "
            f"by {_percent(clamping.relative_change)} of their overall size. Unless the code that "
            "trained them clamps them so too, this is another network; one with negative weights "
            "cannot be mapped. Check it by giving that code's outputs to validate --expect."
        )


def _on_seen_samples(report: Report, seen: int) -> str:
    assert report.unseen is not None
    unseen, apart = report.unseen, ""
    if unseen.accuracy.deployed is not None:
        apart = f"deployed accuracy is {_percent(unseen.accuracy.deployed)}"
    elif unseen.mse.deployed is not None:
        apart = f"deployed mean squared error is {unseen.mse.deployed:.3g}"
    apart = apart and f" On the other {unseen.samples:,}, the {apart}."
    return (
        f"{seen:,} of the {report.samples:,} scored samples were seen in training, so the scores "
        f"may be far too good.{apart} Score on samples that were kept out of training."
    )


def _near_chance(report: Report) -> str | None:
    accuracy, chance = report.accuracy.analytic, report.guessing.accuracy
    if accuracy is not None and chance is not None:
        found = f"accuracy, {_percent(accuracy)}, is near chance or below ({_percent(chance)})"
        return f"The analytic {found}." if accuracy < chance + _LEAST_SKILL * (1 - chance) else None
    mse, variance = report.mse.analytic, report.guessing.mse
    if mse is not None and variance and mse > (1 - _LEAST_SKILL) * variance:
        return (
            f"The analytic mean squared error, {mse:.3g}, is near that of always answering the "
            f"mean, or above it ({variance:.3g})."
        )
    return None


def _below_earlier_scores(report: Report, source: Source) -> str | None:
    training = source.network.training
    if training and training.validation_score is not None and training.task == report.task:
        return _below(report, training.validation_score, training.validation_samples, "in training")
    if source.score is not None and source.task == report.task:
        where = "on the calibration samples"
        return _below(report, source.score, source.scored_samples, where, _OVERFIT)
    return None


def _below(report: Report, score: float, count: int, where: str, slack: float = 1) -> str | None:
    accuracy, mse = report.accuracy, report.mse.analytic
    if accuracy.analytic is not None and accuracy.analytic_interval:
        least = wilson_interval(score, count)[0] - slack * _ACCURACY_DROP
        if accuracy.analytic_interval[1] < least:
            return (
                f"The analytic accuracy, {_percent(accuracy.analytic)}, is far below the "
                f"{_percent(score)} that the model scored {where}."
            )
    # An exact model errs by rounding alone, which may well be many times larger on other samples.
    floor = 1e-6 * (report.guessing.mse or 0)
    if mse is not None and count >= _FEWEST_SAMPLES and mse > slack * _MSE_FACTOR * score + floor:
        return (
            f"The analytic mean squared error, {mse:.3g}, is far above the {score:.3g} that the "
            f"model scored {where}."
        )
    return None


def _better_arranged(report: Report, deployment: Deployment, samples: Samples) -> str | None:
    """Images whose axes or colours are in the wrong order have the right shape and range."""
    network = deployment.known_source.network
    accuracy, shape = report.accuracy.analytic, network.input_shape or samples.x.shape[1:]
    if accuracy is None or accuracy > 1 - 2 * _ACCURACY_DROP or len(shape) < 2:
        return None
    if math.prod(shape) != network.n_features or deployment.coding.carry_over:
        return None
    some = samples.subset(slice(min(_PROBE_SAMPLES, samples.chunk_size(network))))
    assert some.targets is not None
    rows: Any = some.rows()
    rule, features = network.rule, np.arange(network.n_features)
    orders = {
        f"axes {a} and {b} of each sample swapped": features.reshape(shape).swapaxes(a, b)
        for a, b in combinations(range(len(shape)), 2)
        if shape[a] == shape[b] > 1
    }
    if 3 in shape:
        orders["the colours reversed"] = np.flip(features.reshape(shape), shape.index(3))
    for change, order in orders.items():
        order = order.ravel()
        moved = rows.channels(order) if isinstance(rows, Sequences) else rows[:, order]
        now, then = (
            np.mean(rule.correct(deployment.analytic(x).outputs, some.targets))
            for x in (rows, moved)
        )
        if wilson_interval(then, len(rows))[0] > wilson_interval(now, len(rows))[1]:
            return (
                f"The analytic accuracy, {_percent(accuracy)}, is far below the {_percent(then)} "
                f"that the model scores on the first {len(rows)} samples with {change}."
            )
    return None


def _on_a_silent_chip(report: Report) -> Iterator[str]:
    silent, error = report.silent_chip, report.output_error.rms or 0.0
    if silent.agreement is not None and report.agreement is not None:
        if 1 - silent.agreement > _AS_GOOD * (1 - report.agreement):
            return
        found = f"keep {_percent(silent.agreement)} of the labels"
        found += f", against {_percent(report.agreement)} with its spikes"
    elif silent.output_error_rms <= _AS_GOOD * error:
        found = f"give an RMS output error of {silent.output_error_rms:.3g}, against {error:.3g}"
    elif silent.unexplained is not None and silent.unexplained <= _LITTLE_LEFT:
        found = f"miss only {_percent(silent.unexplained)} of the outputs' spread, and a constant"
    else:
        return
    cause = report.words.silent_chip
    yield (
        f"A chip that never fired would do about as well: it would {found}. {cause}, so these "
        "figures do not show that the chip computes anything. Judge the chip by the deviation of "
        "its spikes, or on another task."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.1f} %"
