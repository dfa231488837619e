"""Damaged files either work or give one of our errors. SPIKEPORT_FUZZ_CASES makes a longer run."""

import copy
import gzip
import json
import os
import struct
import tomllib
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
import tomli_w
import torch

import spikeport
from hardware_profiles.loading import to_toml
from spikeport.store.layered import to_layered
from spikeport.store.own_format import checksum
from tests.support import inputs, layered

CASES = int(os.environ.get("SPIKEPORT_FUZZ_CASES", 40))
OURS = ("InputError", "NetworkError", "ProfileError", "MappingError", "SimulationError")
CLEAR = tuple(getattr(spikeport, name) for name in (*OURS, "DoesNotFitError"))
NUMBERS = [0, -1, 1, 2, 63, 2**31, 2**62, 0.5, 1e-300, 1e300, -1e300, np.inf, np.nan]
ODD = [*NUMBERS, "", "x", "1e300 s", "1e-300 s", "0 s", "-1 V", True, [], [0], {}, {"value": []}]
NETWORK, X = layered([4, 3, 3], delay=0.05), inputs(24)
PROFILES = ["lif", "loihi1", "brainscales2", "spinnaker1", "xylo-audio2"]


@pytest.fixture(scope="module", autouse=True)
def signed_kernel():
    """Damage can make a weight negative, and compiling is slow while memory is traced."""
    ends = (np.eye(2), None)
    for delays in (None, [np.ones((2, 2))]):
        spikeport.SignedNetwork.from_layers(ends, [[[1, -1], [1, 1]]], ends, delays=delays)([0, 1])


def pick(random, choices):
    return choices[random.integers(len(choices))]


def damaged_bytes(random, content):
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        # Headers are at the start, and a zip file's at its end too.
        at = int(len(content) * random.beta(0.4, 0.6))
        parts = [b"", random.bytes(1), b"\xff" * 4, b"9" * 9, b"-", b'"', b"\n", b",", b"\0"]
        new = pick(random, parts)
        content[at : at + pick(random, [len(new), len(new), 0, 1, 10**6])] = new
    return bytes(content)


def damaged_tree(random, tree):
    """One value, anywhere in nested dicts and lists, replaced or removed."""

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            if key not in ("sources", "source", "note", "basis") or isinstance(node[key], dict):
                yield node, key
            if isinstance(node[key], dict | list) and key != "sources":
                yield from places(node[key])

    tree = copy.deepcopy(tree)
    node, key = pick(random, list(places(tree)))
    node[key] = pick(random, ODD)
    if random.random() < 0.1:
        del node[key]
    return tree


def damaged_arrays(random, arrays):
    arrays = {key: np.array(value) for key, value in arrays.items()}
    key = pick(random, sorted(arrays))
    own = arrays.pop(key)
    spoiled = own.copy()
    if own.size:
        with np.errstate(all="ignore"):
            spoiled.flat[random.integers(own.size)] = np.array(pick(random, NUMBERS)).astype(
                own.dtype
            )
    kinds = [spoiled] * 8 + [own[:0], own[1:], own[None], own.T, own[::-1], np.array(1), None]
    new = pick(random, [*kinds, own.astype(bool), own.astype(float), np.sign(own).astype(np.uint8)])
    return arrays if new is None else arrays | {key: new.copy()}


def survives(path, damage, use):
    """Returns how many cases were refused."""
    refused = 0
    use(path)  # the sound file works, and its kernels are compiled
    for case in range(CASES):
        damage(np.random.default_rng([case, *path.name.encode()]))
        tracemalloc.start()
        try:
            use(path)
        except CLEAR as error:
            refused += 1
            assert 20 < len(str(error)) < 1000, f"case {case}"
        except BaseException as error:
            error.add_note(f"in case {case}")
            raise
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 300e6, f"case {case}"
    return refused


def survives_bytes(path, use):
    content = path.read_bytes()
    return survives(path, lambda random: path.write_bytes(damaged_bytes(random, content)), use)


def use_model(path):
    str(spikeport.inspect(path))
    str(spikeport.validate(path, X, cross_check=0))


def use_data(path):
    str(spikeport.validate(NETWORK, path, profile="ideal", cross_check=0))


def use_profile(path):
    str(spikeport.validate(layered([4, 3, 3]), X, profile=path, plain=True, cross_check=0))


def saved(profile, folder):
    path = folder / f"{profile}.safetensors"
    spikeport.save(spikeport.map(NETWORK, profile, X, plain=True) if profile else NETWORK, path)
    return path


@pytest.mark.parametrize("name", ["m.safetensors", "m.npz", "m.pt", "loihi1", "model.nir"])
def test_model_bytes(name, tmp_path):
    path = tmp_path / name
    if name == "loihi1":
        path = saved(name, tmp_path)
    elif name == "model.nir":
        spikeport.export(saved("lif", tmp_path), to="nir", output=tmp_path, force=True)
    elif name == "m.pt":
        torch.save({key: torch.tensor(v) for key, v in to_layered(NETWORK).items()}, path)
    else:
        spikeport.save(NETWORK, path)
    assert survives_bytes(path, use_model)


@pytest.mark.parametrize("profile", [None, *PROFILES[:4]])
def test_our_own_files_with_wrong_contents(profile, tmp_path):
    path = saved(profile, tmp_path)
    arrays = safetensors.numpy.load(path.read_bytes())
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()

    def damage(random):
        header = json.loads(metadata["header"])
        if random.random() < 0.4:
            parts = arrays, metadata | {"header": json.dumps(damaged_tree(random, header))}
        else:
            parts = damaged_arrays(random, arrays), metadata
        parts[1]["sha256"] = checksum(*parts)  # as a forger would
        path.write_bytes(safetensors.numpy.save(*parts))

    assert survives(path, damage, use_model)


@pytest.mark.parametrize("kind", ["model", "data"])
def test_npz_files_with_wrong_arrays(kind, tmp_path):
    data = {"x": X, "y": np.arange(24) % 3, "x_train": X / 2, "y_train": np.arange(24) % 3}
    arrays, use = (data, use_data) if kind == "data" else (to_layered(NETWORK), use_model)
    np.savez(path := tmp_path / f"{kind}.npz", **arrays)
    assert survives(path, lambda random: np.savez(path, **damaged_arrays(random, arrays)), use)


@pytest.mark.parametrize("name", ["d.npz", "d.npy", "d.csv", "t10k-images-idx3-ubyte"])
def test_data_bytes(name, tmp_path):
    y = np.arange(24, dtype=np.uint8) % 3
    np.savez_compressed(tmp_path / "d.npz", x=X, y=y)
    np.save(tmp_path / "d.npy", X)
    np.savetxt(tmp_path / "d.csv", np.c_[X, y], "%.3g", ",", header="a,b,c,d,label", comments="")
    pixels = (255 * X).astype(np.uint8).tobytes()
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(struct.pack(">4I", 2051, 24, 2, 2) + pixels)
    labels = gzip.compress(struct.pack(">2I", 2049, 24) + y.tobytes())
    (tmp_path / "t10k-labels-idx1-ubyte.gz").write_bytes(labels)
    assert survives_bytes(tmp_path / name, lambda p: use_data(p if p.suffix else p.parent))


@pytest.mark.parametrize("name", ["s.csv", "s.npz"])
def test_recording_bytes(name, tmp_path):
    deployment = spikeport.map(NETWORK, "loihi1", X, plain=True)
    spikeport.save(spikeport.simulate(deployment, X), tmp_path / name)
    assert survives_bytes(tmp_path / name, lambda p: spikeport.validate(deployment, X, recorded=p))


@pytest.mark.parametrize("profile", PROFILES)
def test_profiles(profile, tmp_path):
    path, text = tmp_path / f"{profile}.toml", to_toml(spikeport.profiles(profile))
    path.write_text(text, encoding="utf-8")

    def damage(random):
        wrong = tomli_w.dumps(damaged_tree(random, tomllib.loads(text))).encode()
        path.write_bytes(wrong if random.random() < 0.8 else damaged_bytes(random, text.encode()))

    assert survives(path, damage, use_profile)
