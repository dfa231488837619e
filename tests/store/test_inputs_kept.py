"""No command, and no exported script, replaces or removes a file that it reads."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import spikeport
from spikeport.reports.folder import planned_files
from tests.relu_networks import graph_of
from tests.support import inputs, layered, write_table


@pytest.fixture
def folder(run):
    """A model, its deployment, and data, under names that outputs have."""
    network, x = layered([5, 4]), inputs(60)
    Path("out").mkdir()
    spikeport.save(network, "m.safetensors")
    deployment = spikeport.map(network, "lif", x, output="d.safetensors", plain=True)
    spikeport.save(spikeport.simulate(deployment, x), "out/spikes.npz")
    spikeport.save(spikeport.profiles("lif"), "p.toml")
    np.save("x.npy", x)
    np.save("expected.npy", network(x))
    for name in ("levels", "energy", "compare", "tune"):
        write_table(f"out/{name}.csv", **dict(zip("abcd", x.T, strict=True)))
    np.savez("out/parameters.npz", x=x)
    Path("link.toml").symlink_to("p.toml")
    shutil.copy("m.safetensors", "new.checkpoint")
    Path("out/report.html").write_text("yes\nno\nperhaps")
    Path("idx").mkdir()
    Path("idx/train-images-idx3-ubyte").write_text("pixels")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "validate d.safetensors x.npy --recorded out/spikes.npz --out out --save-spikes",
        "validate d.safetensors out/levels.csv --out out",
        "validate m.safetensors x.npy --calibration out/energy.csv --out out/../out",
        "validate d.safetensors x.npy --expect expected.npy -o expected.npy",
        "validate m.safetensors x.npy --profile link.toml -o p.toml",
        "compare m.safetensors out/compare.csv --out out",
        "tune m.safetensors out/tune.csv --max-deviation 1 --out out",
        "map m.safetensors --calibration x.npy --profile p.toml -o p.toml",
        "map m.safetensors --calibration x.npy -o a --input-data out/tune.csv"
        " --input-spikes b.csv --integer-decoder out/tune.csv",
        "predict m.safetensors x.npy --classes out/report.html -o out/report.html",
        "validate m.safetensors x.npy --classes out/report.html --out out",
        "map m.safetensors --calibration x.npy --classes out/report.html -o out/report.html",
        "compare m.safetensors x.npy --profiles lif,out/compare.csv --out out",
        "train idx -o idx/train-images-idx3-ubyte",
        "train x.npy --for p.toml -o p.toml",
        "train x.npy --init new.checkpoint -o new --restart",
        "export d.safetensors --to nest --verify out/parameters.npz -o out --force",
    ],
)
def test_an_output_that_is_an_input_is_refused(run, folder, command):
    before = contents()
    run(*command.split()).refused("also an input")
    assert contents() == before


def test_a_plain_word_is_no_input(run, folder):
    Path("regress").write_text("an earlier result")
    assert (
        run("predict", "m.safetensors", "x.npy", "--task", "regress", "-o", "regress").status == 0
    )


def test_two_outputs_cannot_share_a_file(run, folder):
    command = "map m.safetensors --calibration x.npy -o a --integer-decoder a"
    run(*command.split()).refused("Two outputs")


def test_only_our_own_stale_spikes_are_removed(run, folder):
    command = ("validate", "d.safetensors", "x.npy", "--cross-check", 0, "--out", "run")
    saved = Path("run/spikes.npz")
    run(*command, "--save-spikes")
    assert set(Path("run").iterdir()) <= set(planned_files("validate", "run", True))
    assert run(*command, "--recorded", saved).status == 0
    assert saved.exists()
    run(*command)
    assert not saved.exists()
    shutil.copy("out/spikes.npz", saved)  # as a chip's recording
    run(*command)
    assert saved.exists()


def test_an_export_spares_the_model_that_it_was_made_from(run, folder):
    run("export", "d.safetensors", "--to", "nir", "-o", "e")
    before, again = (
        Path("e/model.nir").read_bytes(),
        ("export", "e/model.nir", "-o", "e", "--force"),
    )
    run(*again, "--to", "nir").refused("also an input")
    assert run(*again, "--to", "brian2").status == 0
    assert Path("e/model.nir").read_bytes() == before


@pytest.mark.parametrize("out", ["./x.npy", "e/parameters.npz"])
def test_an_exported_script_keeps_its_inputs(run, folder, out):
    run("export", "d.safetensors", "--to", "nest", "-o", "e")
    before = contents()
    command = [sys.executable, "-B", "e/run.py", "x.npy", out]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, contents()) == (2, before)
    assert "also an input" in done.stderr


@pytest.mark.parametrize(
    "command",
    [
        "predict sub/net.onnx x.npy -o sub/w.csv",
        "map sub/net.onnx --calibration x.npy -o sub/../sub/w.csv",
        "validate sub/net.onnx x.npy -o sub/w.csv",
    ],
)
def test_the_side_file_of_an_onnx_model_is_an_input(run, command):
    Path("sub").mkdir()
    model = graph_of([("Gemm", "x w", {}), ("Relu", "", {})], (4,), w=np.ones((4, 3)))
    onnx.save(model, "sub/net.onnx", save_as_external_data=True, location="w.csv", size_threshold=0)
    np.save("x.npy", np.eye(4))
    before = contents()
    run(*command.split()).refused("w.csv", "also an input")
    assert contents() == before
