from pathlib import Path

import numpy as np
import pytest

import spikeport
from hardware_profiles import neuron_of
from hardware_profiles.corrections import caveats, outdated_figures
from hardware_profiles.loading import from_tree, to_toml
from tests.support import ALL_PROFILES, HERE, changed, inputs, layered, warnings_about


@pytest.mark.parametrize("name", ALL_PROFILES)
def test_every_figure_says_where_it_comes_from(name):
    profile = spikeport.profiles(name)
    assert not profile.checked_against.startswith("nothing")
    for key, figure in profile.figures.items():
        assert figure.note if figure.basis == "assumed" else figure.source in profile.sources, key


@pytest.mark.parametrize("name", ALL_PROFILES)
def test_toml_output_loads_as_the_same_profile(run, name):
    Path("own.toml").write_text(run("profiles", name, "--toml").out, encoding="utf-8")
    assert spikeport.profiles("own.toml") == spikeport.profiles(name)


def test_listing_and_showing(run):
    assert all(name in run("profiles").out for name in ALL_PROFILES)
    shown = run("profiles", "Loihi1").out
    assert "23.6 pJ  [simulated, davies" in shown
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
    [("TrueNorth", "no synaptic current"), ("loihi-1", "mean 'loihi1'")],
)
def test_other_names_are_explained(run, name, words):
    run("profiles", name).refused(words)


def test_spinnaker1_has_the_constants_of_31507_steps():
    rule, tau = spikeport.profiles("spinnaker1").stepped, 31_507
    kept = np.exp(-1 / tau)
    assert rule.current_decay.fraction == pytest.approx(1 - kept, rel=2e-5)
    assert rule.potential_decay.numerator == 2**15 - np.floor(kept * 2**15)
    assert rule.input_loss.numerator == 59084  # what sPyNNaker's own set-up code arrives at


def test_brainscales2_has_its_noise_as_shares_of_the_published_threshold():
    profile = spikeport.profiles("brainscales2")
    noise = profile.noise
    shares = [noise.threshold_bias, noise.threshold_spread, noise.trial_threshold_spread]
    assert shares == pytest.approx(np.array([0.13, 0.08, 0.04]) / 2.6, abs=5e-4)
    assert profile.continuous.threshold_ratio == (220 - 80) / (150 - 80)


@pytest.mark.parametrize("command", ["inspect", "validate", "export"])
def test_a_deployment_with_a_corrected_profile_opens_with_one_warning(run, command):
    old = HERE / "formats" / "v1-brainscales2.safetensors"
    np.save("x.npy", np.load(HERE / "formats" / "v1-results.npz")["x"])
    flags = {"validate": ["x.npy", "--cross-check", 0], "export": ["--to", "nest", "-o", "out"]}
    outcome = run(command, old, *flags.get(command, []))
    assert outcome.status == 0
    assert outcome.err.count("Map the model again") == 1
    with pytest.warns(spikeport.SpikeportWarning, match="2.6 times too large"):
        assert spikeport.load(old).profile.noise.threshold_spread == 0.08


def test_a_deployment_stored_with_earlier_wording_is_still_of_the_built_in_profile(tmp_path):
    today, path = spikeport.profiles("loihi1"), tmp_path / "old.safetensors"
    tree = today.tree | {"checked_against": "earlier words"}
    tree["stepped"]["steps"]["note"] = "an earlier note"
    spikeport.save(spikeport.map(layered([4, 3]), from_tree(tree, "old"), inputs(100)), path)
    report = spikeport.validate(path, inputs(5, 2), profile="loihi1", cross_check=0)
    assert report.checked_against == today.checked_against
    tree["stepped"]["steps"]["value"] = [64]
    with pytest.raises(spikeport.InputError, match="this is a deployment"):
        spikeport.validate(path, inputs(5, 2), profile=from_tree(tree, "other"), cross_check=0)


def test_an_old_copy_of_a_profile_is_outdated_but_a_figure_that_the_user_chose_is_not():
    def warned(profile):
        flags = {"profile": profile, "calibration": inputs(100), "plain": True, "cross_check": 0}
        report = spikeport.validate(layered([4, 3]), inputs(5, 2), **flags)
        return any("earlier version of spinnaker1" in warning for warning in report.warnings)

    decay = {"numerator": 131070, "bits": 32, "rounding": "up"}
    tree = spikeport.profiles("spinnaker1").tree
    tree["stepped"]["current_decay"]["value"] = decay
    assert warned(from_tree(tree, "a copy"))
    assert not warned(changed("spinnaker1", stepped__current_decay=decay))
    assert not warned("spinnaker1")


@pytest.mark.parametrize("name", ["spinnaker1", "spinnaker2", "spinnaker2-8bit"])
def test_a_deployment_with_one_current_for_both_signs_says_to_map_again(tmp_path, name):
    tree = spikeport.profiles(name).tree | {"name": "our-board"}
    del tree["stepped"]["signs_apart"]
    deployment = spikeport.map(layered([4, 3]), from_tree(tree, "a copy"), inputs(100), plain=True)
    spikeport.save(deployment, tmp_path / "chip.safetensors")
    report = spikeport.validate(tmp_path / "chip.safetensors", inputs(5, 2), cross_check=0)
    (warning,) = warnings_about("both signs", report)
    assert f"again, with --profile {name} " in warning


@pytest.mark.parametrize("name", ALL_PROFILES)
def test_no_profile_gets_the_caveats_of_another(name):
    profile = spikeport.profiles(name)
    assert caveats(profile) == profile.caveats
    assert not list(outdated_figures(profile))


@pytest.mark.parametrize(
    ("profile", "setting", "share", "imported"),
    [
        ("loihi2", "potential_decay", 0.04, 163 / 4096),
        ("loihi2", "current_decay", 1, 1),
        ("xylo-audio2", "potential_decay", 0.18, 1 / 4),  # 1/8 is nearer, but not as a shift
        ("loihi1", "potential_decay", 0.04, 164 / 4096),
    ],
)
def test_importers_choose_their_decays(profile, setting, share, imported):
    assert neuron_of(spikeport.profiles(profile)).imported_decay(setting, share) == imported


@pytest.mark.parametrize(
    ("parent", "text", "words"),
    [
        ("lif", '[importer]\nscale = "neuron"', "[stepped] chips only"),
        ("loihi2", '[importer]\nrounding = "down"', "'nearest' or 'truncate'"),
        ("loihi2", "[stepped]\nlatency = 0", "at least 1"),
        ("spinnaker1", "[stepped]\nfloat_bits = 32", "together with float_bits"),
        ("spinnaker1", '[step_time]\nspike = "1 ns"', "fixed stepped.step"),
        ("spinnaker1", '[reset]\nper_core = "1 us"', 'clears = "everything"'),
        ("spinnaker1", "[reset]\nsteps = 3", "needs reset.clears"),
        ("brainscales2", '[reset]\nper_core = "1 us"', 'clears = "everything"'),
        ("brainscales2", "[reset]\nsteps = 3", "takes reset.time"),
        ("loihi1", '[reset]\ntime = "5 ms"', "takes reset.steps"),
        ("loihi1", '[step_time]\nbarrier = "1 us"', 'such as [[1, "0.6 us"]]'),
        ("loihi1", "[[reset]]\nsteps = 3", "must be a table"),
    ],
)
def test_rules_and_times_that_no_run_would_use_are_refused(run, parent, text, words):
    Path("bad.toml").write_text(f'extends = "{parent}"\n{text}\n')
    run("profiles", "bad.toml").refused("bad.toml", words)


def test_step_times_need_cores(tmp_path):
    tree = spikeport.profiles("loihi1").tree
    del tree["cores"]
    (tmp_path / "own.toml").write_text(to_toml(from_tree(tree, "own")), encoding="utf-8")
    with pytest.raises(ValueError, match=r"needs a \[cores\]"):
        spikeport.profiles(tmp_path / "own.toml")


@pytest.mark.parametrize(("clears", "per_core_s"), [("everything", 155e-6), ("neurons", 0)])
def test_another_kind_of_reset_does_not_inherit_the_time_per_core(tmp_path, clears, per_core_s):
    (tmp_path / "own.toml").write_text(f'extends = "loihi1"\n[reset]\nclears = "{clears}"')
    assert spikeport.profiles(tmp_path / "own.toml").reset.per_core == per_core_s
