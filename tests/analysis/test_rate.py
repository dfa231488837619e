"""The period, the user's rate, measured hosts, and where chip and host break even.

The chip here has 128 cores of 1 mW, steps of 10 µs, and pays only for neuron updates, at 1 nJ. The
network has 3 neurons on 1 core, and a period of 21 + 1 steps. So a sample takes 66 nJ of updates
and 220 nJ of static power. Its host does 25 multiply-adds.
"""

import shlex
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from hardware_profiles.host_profiles import load_host
from hardware_profiles.loading import from_tree
from tests.spike_train_networks import random_network, random_spikes
from tests.support import TRAINED, changed, inputs, layered, warnings_about

close = partial(pytest.approx, rel=1e-9, abs=0)
_FREE = ("synaptic_event", "active_update", "spike", "hop_east_west", "hop_north_south", "io_spike")
_ROUND = {f"energy__{name}": "0 J" for name in _FREE} | {
    "energy__neuron_update": "1 nJ",
    "energy__power": "1 mW",
    "stepped__step": "10 us",
    "reset__per_core": None,
}


def round_chip(**changes):
    return changed("loihi1", **_ROUND | changes).model_copy(update={"other_energies": {}})


def billed(chip=None, **options):
    options = {"steps": 20, "plain": True, "cross_check": 0, "host": "gpu"} | options
    return spikeport.validate(layered([4, 3]), inputs(50), profile=chip or round_chip(), **options)


def relu(hidden):
    return nn.Sequential(nn.Linear(4, hidden), nn.ReLU(), nn.Linear(hidden, 3))


@pytest.mark.parametrize(
    ("name", "measured_uj"), [("cortex-m4", 1820), ("cortex-m33", 656), ("npu", 31.5)]
)
def test_a_measured_host_gives_back_its_keyword_spotter(name, measured_uj):
    host = load_host(name)
    assert host.multiply_add * 2.66e6 == pytest.approx(measured_uj * 1e-6, rel=0.01)
    assert "MLPerf Tiny" in host.sources["mlperf-tiny"]


def test_whole_chips_leak_between_samples():
    report = billed(rate=10)
    assert (report.timing.period_steps, report.timing.keeps_up) == (22, True)
    assert report.energy.joules == close(286e-9)
    assert report.energy.at_rate_joules == close(66e-9 + 12.8e-3)
    assert report.energy.at_rate_system_joules == close(66e-9 + 12.8e-3 + 7.5e-9)
    assert not warnings_about("keep up", report) + warnings_about("keeps up", report)
    fastest = billed(rate=report.timing.samples_per_second).energy
    assert fastest.at_rate_joules == close(66e-9 + 128 * 220e-9) == fastest.whole_chip_joules
    assert billed().energy.at_rate_joules is None


def test_a_rate_out_of_reach_has_no_energy():
    report = billed(rate=4546)
    assert report.timing.keeps_up is False
    assert report.energy.at_rate_joules is report.energy.at_rate_lower_bound_joules is None
    assert warnings_about("cannot keep up", report)


def test_ranges_reach_to_the_measured_period():
    report = billed(rate=1000)
    assert report.timing.range_samples_per_second == close((1 / 4.9e-3, 1 / 220e-6))
    assert report.energy.range_joules == close((286e-9, 66e-9 + 4.9e-6))
    assert warnings_about("only if its reset", report)
    longer = billed(steps=500)
    assert longer.timing.range_samples_per_second is longer.energy.range_joules is None


def test_a_reset_by_cores_is_billed_and_one_step_is_the_low_end_of_the_range():
    tree = round_chip(cores__neurons=1).tree
    tree["reset"]["per_core"] = {"value": "100 us", "basis": "derived", "source": "quartz"}
    report = billed(from_tree(tree, "a test"), rate=2000)
    timing, energy = report.timing, report.energy
    assert (timing.step_seconds, timing.load, timing.reset_fitted) == (close(10e-6), None, True)
    assert (timing.reset_seconds, timing.period_seconds) == close((300e-6, 510e-6))
    assert timing.range_samples_per_second == close((1 / 4.9e-3, 1 / 220e-6))
    assert energy.parts["reset"] == close(3e-9 + 3 * 300e-9)
    assert energy.range_joules == close((66e-9 + 3 * 220e-9, 66e-9 + 3 * 4.9e-6))
    assert timing.keeps_up is False
    assert "a reset of 300 µs" in report.verdict
    assert "--stream" not in str(report)  # an affine network cannot stream


def test_the_verdict_names_streaming_where_the_reset_matters():
    def verdict(per_core, **options):
        options |= {"profile": round_chip(reset__per_core=per_core), "steps": 16, "plain": True}
        return spikeport.validate(relu(8), inputs(50), cross_check=0, **options).verdict

    assert "of the time, and --stream avoids it" in verdict("1 ms")
    assert "--stream" not in verdict("10 us") + verdict("1 ms", stream=True)


@pytest.mark.parametrize(
    ("alone", "rate"),
    # Chip and host need 73.5 nJ and 128 mW, and take at most 4,545 samples per second.
    [("128.0735 uJ", 1000), (12.8000735e-3, 10), ("25.6735 µJ", None), ("70 nJ", None)],
)
def test_the_rate_above_which_the_chip_wins(alone, rate):
    baseline = billed(baseline_energy=alone).baseline
    assert baseline.break_even_rate == (rate and close(rate))
    assert (baseline.measured, baseline.macs, baseline.hosts) == (True, None, ())


def test_the_break_even_price_also_reprices_the_hosts_share(tmp_path):
    baseline = billed(baseline=relu(7)).baseline
    assert baseline.break_even_joules_per_mac == close(286e-9 / (49 - 25))
    m33 = next(host for host in baseline.hosts if host.name == "cortex-m33")
    assert (m33.joules, m33.system_joules) == close((49 * 247e-12, 286e-9 + 25 * 247e-12))
    assert [host.real for host in baseline.hosts[:3]] == [False, False, True]
    (tmp_path / "even.toml").write_text(f'multiply_add = "{286 / 24} nJ"')
    even = billed(baseline=relu(7), host=tmp_path / "even.toml")
    assert even.baseline.joules == close(even.energy.system_joules)
    # With 21 multiply-adds, the host alone does less than it does beside the chip.
    assert billed(baseline=relu(3)).baseline.break_even_joules_per_mac is None


def test_a_measurement_replaces_the_estimate_and_questions_the_hosts_price():
    report = billed(baseline=relu(7), baseline_energy="490 nJ")
    assert (report.baseline.joules, report.baseline.macs) == (close(490e-9), 49)
    assert "250 nJ, not 7.5 nJ" in warnings_about("--baseline-energy", report)[0]
    agreeing = billed(baseline=relu(7), baseline_energy="14.7 nJ")
    assert not warnings_about("--baseline-energy", agreeing)


@pytest.mark.parametrize(
    ("missing", "keeps_up", "dynamic"),
    [("energy__spike", True, 66e-9), ("reset__clears", None, 63e-9)],
)
def test_a_lower_bound_breaks_even_nowhere(missing, keeps_up, dynamic):
    chip = round_chip(**{missing: None})
    report = billed(chip, rate=10, baseline=relu(7), baseline_energy="1 J")
    energy, baseline = report.energy, report.baseline
    assert report.timing.keeps_up is keeps_up
    assert energy.at_rate_lower_bound_joules == close(dynamic + 12.8e-3)
    assert energy.at_rate_joules is energy.at_rate_system_joules is None
    assert baseline.break_even_rate is baseline.break_even_joules_per_mac is None
    assert {host.system_joules for host in baseline.hosts} == {None}
    assert billed(chip, rate=5000).timing.keeps_up is False


def test_a_stream_is_billed_by_its_period_and_needs_no_reset():
    torch.manual_seed(0)
    hidden = [layer for _ in range(3) for layer in (nn.Linear(8, 8), nn.ReLU())]
    module = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), *hidden, nn.Linear(8, 3))
    options = {"steps": 16, "stream": True, "plain": True, "cross_check": 0, "rate": 10}
    report = spikeport.validate(module, inputs(50), profile=round_chip(), **options)
    timing, energy, period = report.timing, report.energy, report.timing.period_steps
    assert period < timing.run_steps / 2
    assert report.counts.neuron_updates == 32 * period
    assert energy.joules == close(period * (32e-9 + 10e-9))
    assert energy.at_rate_joules == close(period * 32e-9 + 12.8e-3)
    assert timing.samples_per_second == close(1e5 / period)
    assert timing.range_samples_per_second is energy.range_joules is report.early_stop is None
    assert warnings_about("waits for 2 later samples", report)


def test_a_spike_train_network_is_billed_by_its_period_too():
    options = {"plain": True, "cross_check": 0, "rate": 10, "baseline_energy": "656 uJ"}
    x = random_spikes(samples=10, steps=30)
    report = spikeport.validate(random_network(), x, profile=round_chip(), **options)
    period = report.timing.period_steps
    assert period == report.timing.run_steps + 1 > 30
    assert report.energy.at_rate_joules == close(report.mapping.neurons * period * 1e-9 + 12.8e-3)
    assert report.baseline.break_even_rate == pytest.approx(0.128 / 656e-6, rel=0.01)


def test_a_chip_priced_by_its_power_pays_for_the_whole_wait():
    chip = changed("brainscales2", energy__power="200 mW")
    assert billed(chip, steps=None, rate=10).energy.at_rate_joules == close(20e-3)


@pytest.mark.parametrize(
    "bad", [{"rate": 0}, {"rate": np.nan}, *({"baseline_energy": v} for v in ("656", "inf J", -1))]
)
def test_bad_values_name_their_flag(run, bad):
    ((name, value),) = bad.items()
    flag = "--" + name.replace("_", "-")
    run("validate", TRAINED, "yin-yang", f"{flag}={value}").refused(f"{flag} is", "must be")


def test_compare_and_tune_take_the_rate_and_the_measurement(trained, yin_yang):
    given = {"rate": 10, "baseline_energy": 656e-6, "plain": True, "limit": 50}
    compared = spikeport.compare(trained, yin_yang, profiles=[round_chip()], **given)
    tuning = spikeport.tune(trained, yin_yang, profile=round_chip(), min_agreement=0.5, **given)
    for report in (compared.rows[0].report, tuning.report):
        updates = report.mapping.neurons * report.timing.period_steps
        assert report.energy.at_rate_joules == close(updates * 1e-9 + 12.8e-3)
        assert report.baseline.joules == close(656e-6)
    assert "0.000656 J" in shlex.split(tuning.report.provenance.command)
