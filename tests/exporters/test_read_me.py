"""The README.md of an export."""

import spikeport
from tests.support import inputs


def test_it_says_what_was_verified_and_keeps_a_name_as_text(trained, tmp_path):
    chip = spikeport.profiles("loihi1").model_copy(update={"name": "<b>[a](b)"})
    deployment = spikeport.map(trained, chip, inputs(50), steps=16, plain=True)
    spikeport.export(deployment, "brian2", tmp_path / "out")
    text = (tmp_path / "out/README.md").read_text()
    assert "has not been run" in text
    assert r"\<b\>\[a\](b)" in text
    assert "--recorded SPIKES --time-unit steps" in text
    spikeport.export(deployment, "brian2", tmp_path / "out", force=True, verify=inputs(2))
    text = " ".join((tmp_path / "out/README.md").read_text().split())
    assert "It ran 2 samples" in text
    assert "equal those of Spikeport's engine" in text


def test_a_read_me_of_the_users_own_is_kept(trained, tmp_path):
    (tmp_path / "README.md").write_text("Mine")
    deployment = spikeport.map(trained, "lif", inputs(50), plain=True)
    spikeport.export(deployment, "nest", tmp_path, force=True)
    assert (tmp_path / "README.md").read_text() == "Mine"
    assert "NEST" in (tmp_path / "SPIKEPORT.md").read_text()
