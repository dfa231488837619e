from pathlib import Path

import pytest

import spikeport
from tests.support import PROFILES


@pytest.mark.parametrize("name", PROFILES)
def test_every_figure_says_where_it_comes_from(name):
    profile = spikeport.profiles(name)
    assert not profile.checked_against.startswith("nothing")
    for key, figure in profile.figures.items():
        assert figure.note if figure.basis == "assumed" else figure.source in profile.sources, key


@pytest.mark.parametrize("name", PROFILES)
def test_toml_output_loads_as_the_same_profile(run, name):
    Path("own.toml").write_text(run("profiles", name, "--toml").out, encoding="utf-8")
    assert spikeport.profiles("own.toml") == spikeport.profiles(name)


def test_listing_and_showing(run):
    assert all(name in run("profiles").out for name in PROFILES)
    shown = run("profiles", "Loihi1").out
    assert "23.6 pJ  [published, davies" in shown
    assert "brian2-loihi 0.5.2" in shown


def test_a_file_extends_a_built_in_profile(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text('\ufeffExtends = "loihi1"\r\n[Weights]\r\nBits = 5\r\n', encoding="utf-8")
    profile = spikeport.profiles(path)
    assert (profile.name, profile.weights.bits, profile.stepped.delay_max) == ("mine", 5, 62)
    assert profile.figures["weights.bits"].basis == "user"
    assert profile.checked_against.startswith("nothing")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[continuous]\ntau_men = "1 s"', ["continuous.tau_men", "'tau_mem'"]),
        ('[continuous]\ntau_mem = "1 mV"', ["continuous.tau_mem", "'1 mV'", "unit of s"]),
        ("[continuous]\ntau_mem = 0.5", ["continuous.tau_mem", "unit of s"]),
        ('[continuous]\nwindow = "-1 ms"', ["continuous.window", "-0.001"]),
        ('[continuous]\ntau_syn = "1 us"', ["[continuous]", "tau_syn", "0.05 windows"]),
        ("[weights]\nbits = 0", ["weights.bits is 0", "1"]),
        ("[noise]\nthreshold_spread = nan", ["noise.threshold_spread is nan"]),
        (
            '[energy]\nspike = { value = "1 pJ", basis = "published" }',
            ["energy.spike", "[sources]"],
        ),
        ("[cores]\nneurons = 4", ["cores.per_chip is missing"]),
        ("[enery]\nspike = 1", ["enery", "'energy'"]),
        ("[weights", ["TOML", "line 2"]),
    ],
)
def test_a_bad_profile_names_the_file_and_key(run, text, words):
    Path("bad.toml").write_text(f'extends = "lif"\n{text}\n')
    run("profiles", "bad.toml").refused("bad.toml", *words)


@pytest.mark.parametrize(
    ("name", "words"),
    [("TrueNorth", "no synaptic current"), ("speck", "no ramp"), ("loihi-1", "mean 'loihi1'")],
)
def test_other_names_are_explained(run, name, words):
    run("profiles", name).refused(words)
