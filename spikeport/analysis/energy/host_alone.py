"""The ReLU network that the host could run without any chip, and what that costs."""

from typing import Any

from hardware_profiles.host_profiles import HostProfile, builtin_hosts
from mapper import Deployment
from spikeport.analysis.energy.rate import break_even_rate
from spikeport.results.records.energy import ITSELF, Baseline, OnHost
from spikeport.results.report import Report
from spikeport.results.topics.bill import both_bills
from spikeport.results.wording import quantity

_NOTABLE = 0.05  # of the bill


def beside(
    report: Report, deployment: Deployment, given: Baseline | None, measured_joules: float | None
) -> Baseline:
    network, coding = deployment.known_source.network, deployment.coding
    energy, baseline = report.energy, given or Baseline()
    if given is None and network.macs is not None:
        accuracy, mse = report.accuracy.analytic, report.mse.analytic
        baseline = Baseline(name=ITSELF, macs=network.macs, accuracy=accuracy, mse=mse)
    assert energy.multiply_add_joules
    joules = measured_joules or (baseline.macs and baseline.macs * energy.multiply_add_joules)
    even = energy.system_joules and energy.system_joules / energy.multiply_add_joules
    dense_encoder = network.takes_features and coding.macs > 2 * coding.n_inputs
    changes = {
        "joules": joules,
        "measured": measured_joules is not None,
        "break_even_macs": even,
        "break_even_rate": break_even_rate(energy, report.timing, joules),
        "accepted": network.takes_features,
        "verdict": both_bills(report, joules, dense_encoder),
    }
    return baseline.model_copy(update=changes | _at_other_prices(report, baseline.macs))


def spared_joules(
    macs: int | None, measured_joules: float | None, host: HostProfile, host_macs: int
) -> dict[str, float]:
    """What the chip may cost before it loses to each host, which still encodes and decodes."""
    prices = {each.name: each.multiply_add for each in (*builtin_hosts(), host)}
    found = {name: ((macs or 0) - host_macs) * price for name, price in prices.items()}
    found["your measurement"] = (measured_joules or 0) - host_macs * host.multiply_add
    return {name: joules for name, joules in found.items() if joules > 0}


def _at_other_prices(report: Report, macs: int | None) -> dict[str, Any]:
    """Another price also changes what the encoder and decoder cost beside the chip."""
    if not macs:
        return {}
    chip = None if report.energy.system_joules is None else report.energy.joules
    kept = report.counts.host_macs
    hosts = tuple(
        OnHost(
            name=host.name,
            real=host.real,
            multiply_add_joules=host.multiply_add,
            joules=macs * host.multiply_add,
            system_joules=None if chip is None else chip + kept * host.multiply_add,
        )
        for host in builtin_hosts()
    )
    price = chip / (macs - kept) if chip is not None and macs > kept else None
    return {"hosts": hosts, "break_even_joules_per_mac": price}


def price_warnings(report: Report) -> tuple[str, ...]:
    """A measured baseline implies a price, which the host beside the chip may not have paid."""
    baseline, energy = report.baseline, report.energy
    if not (baseline.measured and baseline.joules and baseline.macs):
        return ()
    implied = baseline.joules / baseline.macs
    share = report.counts.host_macs * implied
    if abs(share - (energy.host_joules or 0)) <= _NOTABLE * (energy.system_lower_bound_joules or 0):
        return ()
    return (
        f"--baseline-energy means {quantity(implied, 'J')} per multiply-add, but the host beside "
        f"the chip is priced at {quantity(energy.multiply_add_joules, 'J')}. At your price its "
        f"share would be {quantity(share, 'J')}, not {quantity(energy.host_joules, 'J')}. Give "
        "the host that you measured with --host.",
    )
