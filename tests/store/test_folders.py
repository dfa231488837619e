"""A folder is replaced whole or not at all, and a file in the wrong place is recognised."""

import gzip
import itertools
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import spikeport
from spikeport.folders import replace_files
from tests.relu_networks import graph_of
from tests.support import inputs, layered

OLD = {"a.csv": "old a", "gone.csv": "old", "sub/b.py": "old b", "list.json": "old list"}
NEW = {"a.csv": "new a", "added.csv": "new", "sub/b.py": "new b", "list.json": "new list"}
MINE = {"notes.txt": "mine", "sub/mine.py": "mine too"}


@pytest.fixture(autouse=True)
def without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def shown(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "/." not in str(path))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def before_each_change(patch, action):
    def watched(call):
        return lambda *given, **named: (action(), call(*given, **named))[1]

    for name in ("mkdir", "fsync", "link", "symlink", "replace", "unlink", "rmdir"):
        patch.setattr(os, name, watched(getattr(os, name)))


@pytest.mark.parametrize("old", [OLD, {}])
def test_a_kill_at_any_moment_leaves_one_whole_version(tmp_path, monkeypatch, old):
    replace_files(folder := tmp_path / "out", old | MINE)
    moments, copying = [], []

    def copy():  # of the folder as a kill would leave it
        if not copying:
            copying.append(True)
            moments.append(shutil.copytree(folder, tmp_path / str(len(moments)), symlinks=True))
            copying.clear()

    with monkeypatch.context() as patch:
        before_each_change(patch, copy)
        replace_files(folder, NEW, ["gone.csv"])
    found = [version for version, _ in itertools.groupby(map(shown, moments))]
    assert found == [old | MINE, NEW | MINE]
    for left in moments:
        replace_files(left, NEW, ["gone.csv"])
        assert shown(left) == NEW | MINE
        assert not any(path.is_symlink() or path.name[0] == "." for path in left.rglob("*"))


def test_a_disk_that_fills_at_any_moment_leaves_one_whole_version(tmp_path, monkeypatch):
    for allowed in itertools.count():
        replace_files(folder := tmp_path / str(allowed), OLD | MINE)
        calls, expected = itertools.count(), NEW

        def fill(calls=calls, allowed=allowed):
            if next(calls) >= allowed:
                raise OSError(28, "No space left on device")

        with monkeypatch.context() as patch:
            before_each_change(patch, fill)
            try:
                replace_files(folder, NEW, ["gone.csv"])
            except spikeport.InputError:
                expected = OLD
        assert shown(folder) == expected | MINE
        if next(calls) <= allowed:
            return


def test_a_disk_without_links_takes_the_files_too(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(1, "Operation not permitted")

    replace_files(tmp_path, OLD | MINE)
    monkeypatch.setattr(os, "symlink", refuse)
    replace_files(tmp_path, NEW, ["gone.csv"])
    assert shown(tmp_path) == NEW | MINE


def test_an_export_removes_only_what_the_last_one_wrote(tmp_path):
    deployment = spikeport.map(layered([4, 3]), "lif", inputs(40), plain=True)
    spikeport.export(deployment, "brian2", tmp_path)
    (tmp_path / "model.nir").write_text("mine")
    result = spikeport.export(deployment, "nest", tmp_path, force=True)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {*result.files, "portable", "model.nir"}


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        ("m.safetensors", "net.npz", ("an ONNX model", "as the model")),
        ("m.safetensors", "m.safetensors", ("a Spikeport model", "as the model")),
        ("m.safetensors", "array.npz", ("a single NumPy array", "*.npy")),
        ("x.npy.gz", "x.npy", ("gzip", "Unpack")),
        ("model.onnx", "x.npy", ("a Spikeport model", "*.safetensors")),
        ("book.xlsx", "x.npy", ("Excel", "CSV")),
        ("x.npy", "x.npy", ("a single NumPy array", "as the data")),
    ],
)
def test_a_sound_file_of_another_kind_is_named(run, model, data, words):
    spikeport.save(layered([4, 3]), "m.safetensors")
    np.save("x.npy", inputs(40))
    onnx.save(graph_of([("Relu", "x", {})], (4,)), "net.npz", format="protobuf")
    shutil.copy("x.npy", "array.npz")
    shutil.copy("m.safetensors", "model.onnx")
    Path("x.npy.gz").write_bytes(gzip.compress(Path("x.npy").read_bytes()))
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "")
    outcome = run("validate", model, data)
    outcome.refused(*words)
    assert "truncated" not in outcome.err
