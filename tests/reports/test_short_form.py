"""What the terminal shows by default, and what it leaves to --verbose."""

from pathlib import Path

import pytest

import spikeport
from spikeport.cli.commands import SUMMARIES
from tests.support import TRAINED

SMALL = ("data.npz", "--limit", 30)


def labels(text):
    return {line.split("  ")[0] for line in text.splitlines()}


def test_the_short_form_leaves_details_to_verbose(run, data_file):
    command = ("validate", TRAINED, *SMALL, "--profile", "loihi1", "--cross-check", 0)
    short, full = run(*command).out, run(*command, "--verbose").out
    assert short.startswith("The network fits loihi1")
    assert short.endswith("\nAdd --verbose for the rest.\n")
    assert {"Agreement", "Deviation", "Output error", "Chip energy", "Evidence"} <= labels(short)
    assert {"Work", "Mapping", "Proven", "Host alone"} <= labels(full) - labels(short)
    assert ('"Analytic" is' in short, '"Analytic" is' in full) == (False, True)
    assert "--verbose" not in full
    assert run(*command, "--json").out == run(*command, "--json", "--verbose").out


def test_what_a_flag_asks_for_still_shows(yin_yang):
    asked = {"rate": 10, "weight_tolerance": 0.01, "explain": True, "baseline_energy": 1e-6}
    report = spikeport.validate(
        TRAINED, yin_yang, profile="loihi1", limit=30, cross_check=0, **asked
    )
    assert {"At your rate", "Speed", "Proven", "Advice"} <= labels(report.text())
    assert str(report).startswith(report.text())
    assert "text(verbose=True)" in str(report).splitlines()[-1]


def test_a_comparison_opens_with_one_table_of_all_chips(run, data_file):
    short = run("compare", TRAINED, *SMALL, "--profiles", "loihi1,speck", "--out", "out").out
    assert short.count("\nProfile ") == 1
    assert "no chip was used" in short
    top, rest = Path("out/compare.html").read_text(encoding="utf-8").split("</table>", 1)
    assert all(f"<td>{name}</td>" in top for name in ("loihi1", "speck"))
    assert ("it assumes steps" in top, "it assumes steps" in rest) == (False, True)


def test_inspect_shows_the_bounds_when_they_are_asked_for(trained):
    assert "Theorem" not in str(spikeport.inspect(trained))
    assert "Theorem" in spikeport.inspect(trained).text(verbose=True)
    assert "Theorem" in str(spikeport.inspect(trained, samples=100))


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_command_takes_verbose(run, name):
    assert "--verbose" in run(name, "--help").out
