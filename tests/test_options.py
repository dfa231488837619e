"""Each option is declared once, and Python, the command line and the report follow from that."""

import inspect
import shlex

import numpy as np
import pytest

import spikeport
from tests.support import TRAINED

COMMANDS = "demo train map validate compare sweep tune predict export inspect profiles"


@pytest.mark.parametrize("name", [*COMMANDS.split(), "load", "simulate", "enclose"])
def test_help_gives_the_meaning_of_every_keyword(name):
    function = getattr(spikeport, name)
    for keyword, parameter in inspect.signature(function).parameters.items():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert function.__doc__.partition(f"\n    {keyword}: ")[2][:1].strip(), keyword


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match=r"'weight_bit'\. Did you mean 'weight_bits'"):
        spikeport.validate(TRAINED, "yin-yang", weight_bit=4)


def test_flags_are_grouped_by_topic(run):
    text = run("validate", "--help").out
    places = [text.index(word) for word in ("─ Mapping", "--tau-ratio", "─ Energy", "--rate")]
    assert places == sorted(places)


def test_the_recorded_command_repeats_the_run(run, yin_yang):
    np.savez("data.npz", **yin_yang)
    flags = {"limit": 7, "seed": 3, "plain": True, "classes": ["a", "b", "c"], "cross_check": 0}
    report = spikeport.validate(TRAINED, "data.npz", **flags, baseline_energy=2e-6, out="report")
    words = shlex.split(report.provenance.command)
    assert "--out" not in words
    again = run(*words[1:], "--json").json
    assert again["provenance"]["command"] == report.provenance.command
    assert (again["class_names"], again["agreement"]) == (["a", "b", "c"], report.agreement)
    assert set(report.provenance.files) == {str(TRAINED), "data.npz"}


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(spikeport.SpikeportWarning, match="microcode") as caught:
        spikeport.map(TRAINED, "loihi2", np.random.default_rng(0).random((10, 4)))
    assert caught.pop(spikeport.SpikeportWarning).filename == __file__
