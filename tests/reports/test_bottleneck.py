"""What a report says bounds the speed, and whether its advice helps."""

import json

import numpy as np
import pytest
import torch

import spikeport
from mapper.placement.load_counter import LoadCounter
from spikeport.analysis.energy.bottleneck import awaited_work
from spikeport.reports.figures import figures
from spikeport.results.report import main_lines
from tests.reports.test_chip import heights
from tests.support import TRAINED

ROWS = np.random.default_rng(0).random((30, 8), np.float32)


def mapped(width, **options):
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.Linear(8, width), torch.nn.ReLU(), torch.nn.Linear(width, 3)
    )
    return spikeport.map(module, "loihi1", ROWS, plain=True, **options)


def scored(deployment):
    return spikeport.validate(deployment, ROWS[:4], cross_check=0)


@pytest.mark.parametrize(
    ("width", "options", "cause", "advice"),
    [
        (30, {"steps": 8}, "reset", ("stream",)),
        (30, {"steps": 8, "cores": 8}, "reset", ("stream", "fewer cores")),
        (30, {"steps": 64, "stream": True}, "barrier", ("fewer steps",)),
        (900, {"steps": 64, "stream": True}, "busiest core", ("more cores", "fewer steps")),
    ],
)
def test_following_the_advice_shortens_the_period(width, options, cause, advice):
    report = scored(mapped(width, **options))
    found, period_s = report.bottleneck, report.timing.period_seconds
    assert (found.cause, found.advice) == (cause, advice)
    assert sum(found.seconds.values()) == pytest.approx(period_s)
    flags = {
        "stream": {"stream": True},
        "more cores": {"cores": found.more_cores},
        "fewer cores": {"cores": 4},
        "fewer steps": {"steps": options["steps"] // 2},
    }
    for remedy in advice:
        assert (
            scored(mapped(width, **options | flags[remedy])).timing.period_seconds < period_s / 1.2
        )


def test_the_work_and_the_figures_follow_the_loads_of_each_step():
    deployment = mapped(900, steps=8, cores=3)
    report = spikeport.validate(deployment, ROWS[:1], cross_check=0)
    counter = LoadCounter(deployment.program)
    loads = counter.loads(counter.run_of(spikeport.simulate(deployment, ROWS[:1])))
    nanos = np.array(
        [
            6 * loads.neurons + 3.7 * loads.active,
            3.8 * loads.events,
            30 * loads.spikes + 5.1 * loads.sent + 16 * loads.received,
        ]
    )
    busy = nanos.sum(axis=0)
    awaited = nanos[:, np.arange(len(busy)), busy.argmax(axis=1)].mean(axis=1)
    estimate = awaited_work(report.timing.load, report.timing.step_seconds)
    assert list(estimate.values()) == pytest.approx(awaited / 1e9, rel=0.1)
    drawn = figures(report)
    filled = np.array(list(heights(drawn["load"]).values())[1:4])
    assert filled == pytest.approx(nanos.mean(axis=1) / busy.mean(axis=0).max())
    tallest = drawn["steps"].axes[0].collections[0].get_paths()[0].vertices[:, 1].max()
    assert tallest == pytest.approx(busy.max() / 1000 + 0.6)


@pytest.mark.parametrize(
    ("profile", "cause", "drawn"),
    [
        ("loihi1", "reset", {"cores", "load", "steps"}),
        ("spinnaker2", "fixed step", {"cores"}),
        ("loihi2", None, {"cores"}),
        ("brainscales2", None, {"cores"}),
        ("ideal", None, set()),
    ],
)
def test_each_chip_shows_what_is_known_of_it(yin_yang, profile, cause, drawn):
    report = spikeport.validate(
        TRAINED, yin_yang, profile=profile, limit=5, plain=True, cross_check=0
    )
    found = json.loads(report.to_json())["bottleneck"]
    assert (found and found["cause"]) == cause
    assert ("Bottleneck" in report.text()) == bool(cause)
    assert "--stream" not in dict(main_lines(report)).get("Bottleneck", "")  # it is no ReLU network
    assert figures(report).keys() & {"cores", "load", "steps"} == drawn
