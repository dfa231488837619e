"""A deployment is used as it is, opens once it is saved, and shows any damage."""

from pathlib import Path

import numpy as np
import pytest

import spikeport
from tests.support import inputs, layered

X = inputs(60)


@pytest.fixture
def deployment(run):
    np.save("x.npy", X)
    files = {"output": "d.safetensors", "input_spikes": "first.csv"}
    return spikeport.map(layered([5, 4]), "brainscales2", X, weight_bits=3, plain=True, **files)


@pytest.mark.parametrize("data", ["--input-data", "--calibration"])
def test_map_plays_a_deployment_as_it_is(run, deployment, data):
    command = ("map", "d.safetensors", data, "x.npy", "--input-spikes", "again.csv")
    assert run(*command).status == 0
    assert Path("again.csv").read_text() == Path("first.csv").read_text()
    run(*command, "-o", "copy.safetensors")
    assert spikeport.load("copy.safetensors") == deployment


@pytest.mark.parametrize(
    "command",
    [
        "map d.safetensors --calibration x.npy -o new --profile lif",
        "map d.safetensors --calibration x.npy -o new --steps 50",
        "compare d.safetensors x.npy",
        "tune d.safetensors x.npy --max-deviation 1",
    ],
)
def test_no_command_maps_a_deployment_anew(run, deployment, command):
    run(*command.split()).refused("a deployment, mapped to brainscales2")


def test_a_name_that_would_not_open_is_refused(deployment):
    with pytest.raises(spikeport.InputError, match="ONNX"):
        spikeport.save(deployment, "d.onnx")
    assert not Path("d.onnx").exists()


def test_a_flipped_bit_is_noticed_anywhere(deployment):
    content = Path("d.safetensors").read_bytes()
    for place in range(0, len(content), 97):
        flipped = bytearray(content)
        flipped[place] ^= 1
        Path("flipped.safetensors").write_bytes(flipped)
        with pytest.raises(spikeport.InputError):
            spikeport.load("flipped.safetensors")


def test_a_flipped_bit_is_noticed_inside_a_nir_file(deployment):
    spikeport.export(deployment, "nir", "e")
    content = bytearray(Path("e/model.nir").read_bytes())
    content[content.index(deployment.program.thresholds.tobytes())] ^= 1
    Path("e/model.nir").write_bytes(content)
    with pytest.raises(spikeport.InputError, match="checksum"):
        spikeport.load("e/model.nir")


def test_a_value_whose_file_would_not_open_is_not_saved(deployment):
    figures = deployment.profile.figures
    figures["continuous.window"] = figures["continuous.window"].model_copy(update={"value": "?"})
    before = Path("d.safetensors").read_bytes()
    for value in (deployment, deployment.profile):
        with pytest.raises(ValueError, match="would not open"):
            spikeport.save(value, "d.safetensors")
    assert Path("d.safetensors").read_bytes() == before
