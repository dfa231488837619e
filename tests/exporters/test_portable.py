"""An export reads a file as `predict` does, and its refusals offer only what works."""

import ast
import re
import runpy
import sys
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import spikeport
from spikeport import portable
from spikeport.commands.export import _mapped_anew
from spikeport.exporters import targets
from spikeport.portable.tables import read_table
from spikeport.results.tables import Column, Table
from tests.support import inputs, layered, random_graph, write_table

MODULES = sorted(Path(portable.__file__).parent.glob("*.py"))
X = inputs(100)


def relu_network(outputs=3):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, outputs))


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """A ReLU deployment that was calibrated on the columns a to d, and its export."""
    folder = tmp_path_factory.mktemp("named")
    write_table(folder / "calibration.csv", **dict(zip("abcd", X.T, strict=True)))
    deployment = spikeport.map(relu_network(), "ideal", folder / "calibration.csv")
    spikeport.export(deployment, "nest", folder / "export")
    return deployment, folder / "export"


@pytest.fixture
def host_of(monkeypatch):
    """An export's host.py, on that export's own copy of the reader."""

    def load(folder):
        monkeypatch.syspath_prepend(folder)
        return runpy.run_path(str(folder / "host.py"))

    yield load
    for name in [name for name in sys.modules if name.split(".")[0] == "portable"]:
        del sys.modules[name]


@pytest.mark.parametrize("module", MODULES, ids=lambda path: path.name)
def test_a_portable_module_needs_only_numpy_and_is_copied_as_it_is(named, module):
    for node in ast.walk(ast.parse(module.read_bytes(), feature_version=(3, 10))):
        if isinstance(node, ast.ImportFrom) and node.level:
            assert node.level == 1
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
            assert {name.split(".")[0] for name in names} <= {"numpy", *sys.stdlib_module_names}
    assert (named[1] / "portable" / module.name).read_bytes() == module.read_bytes()


ROW = [0.2, 0.4, 0.6, 0.8]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("d,c,b,a\n0.8,0.6,0.4,0.2", [ROW]),
        ("Title\nA;B;C;D;label\n0,2;0,4;0,6;0,8;cat", [ROW]),
        ("id,a,b,c,d\nA1,.2,.4,.6,.8\n#2,.8,.6,.4,.2", [ROW, ROW[::-1]]),
        ("d,c,b,a\nm,m,s,s\n.8,.6,.4,.2", [ROW]),
        ("w,x,y,z\n.2,.4,.6,.8", [ROW]),
        ('a,b,c,d\n"1,000",.4,.6,.8\n.2,.4,.6,.8', "thousands"),
        ("0,1,2,3\n.2,.4,.6,.8", "header or a sample"),
        ('"a","b","c","d"\n"1",.2,.4,.6,.8', "5 cells.*as R writes"),
        ("NA,.4,.6,.8\n.2,.4,.6,.8", "'NA'"),
        ("a,b,c\n.2,.4,.6", "lacks the column"),
        (".2,.4,.6", "3 features"),
        ("a,b,c,d\n1e35,.4,.6,.8", "must be finite"),
        ("sample,neuron,time\n0,1,.5", "spike events"),
    ],
)
def test_an_export_reads_a_table_as_predict_does(named, host_of, tmp_path, text, wanted):
    (deployment, folder), path = named, tmp_path / "x.csv"
    path.write_text(text)
    host = host_of(folder)
    if isinstance(wanted, str):
        with pytest.raises(host["InputError"], match=wanted) as theirs:
            host["read_samples"](path)
        with pytest.raises(spikeport.InputError) as ours:
            spikeport.predict(deployment, path)
        assert str(ours.value) == str(theirs.value)
        return
    _, x, notes = host["read_samples"](path)
    assert x.tolist() == wanted
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        found = spikeport.predict(deployment, path)
    assert np.array_equal(found.outputs, spikeport.predict(deployment, np.array(wanted)).outputs)
    assert [str(w.message) for w in said if str(path) in str(w.message)] == list(notes)


@pytest.mark.parametrize(("outputs", "task"), [(3, None), (1, None), (3, "regress")])
def test_an_export_predicts_for_a_model_without_class_names(host_of, tmp_path, outputs, task):
    deployment = spikeport.map(relu_network(outputs), "ideal", X)
    spikeport.export(deployment, "nest", tmp_path, task=task)
    wanted = spikeport.predict(deployment, X, task=task)
    assert np.array_equal(host_of(tmp_path)["predictions"](wanted.outputs), wanted.prediction)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("id,a,b\n#1,1,2\nA2,3,4\n#3,5,6", [[1, 2], [3, 4], [5, 6]]),
        ("id;a;b\n#1;1;2\n#2;3;4", [[1, 2], [3, 4]]),
        ("id,a,b,label\n# 1,1,2,cat\nx,3,4,dog", [[1, 2, 0], [3, 4, 1]]),
        ("# run,7\na,b,c,d\n1,2,3,4\n# gain,2,,\n# one, two, and, more", [[1, 2, 3, 4]]),
        ("# a b\n# made in 2024 by 3 of us\n1 2\n3 4", [[1, 2], [3, 4]]),
        ("#1,2,3\n4,5,6", "line 1.*not a comment"),
        ("a,b,c\n4,5,6\n#1,2,3", "line 3.*not a comment"),
        ("id,a,b,c\nx,4,5,6\n#2,1,,3", "line 3"),
    ],
)
def test_a_full_row_of_numbers_is_not_a_comment(tmp_path, text, wanted):
    (path := tmp_path / "x.csv").write_text(text)
    if isinstance(wanted, str):
        with pytest.raises(spikeport.InputError, match=wanted):
            read_table(path)
    else:
        assert read_table(path, labels=["label"]).values.tolist() == wanted


def test_only_a_formula_is_guarded_from_a_spreadsheet():
    plain = ["+ve", "-ve", "-1", "+1.5e-3", "-", "+/-", "@home", "-ve control", "-20C", "a=b"]
    formulas = ["=yin", " =1", "+SUM(1)", "@SUM(1)", "-2+3", "+cmd|x!y", "-B2", "+$B$2", "+A:A"]
    table = Table("", "", [Column("label", "")], [[cell] for cell in plain + formulas])
    assert table.to_csv().splitlines()[1:] == plain + [f"'{cell}" for cell in formulas]


@pytest.mark.parametrize("moved", [0, 3])
def test_a_killed_export_does_not_block_the_next(tmp_path, monkeypatch, moved):
    deployment, replace = spikeport.map(layered([4, 3]), "lif", X, plain=True), Path.replace

    def until_killed(path, target):
        if target.parent == tmp_path and len([*tmp_path.glob("[a-z]*")]) == moved:
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(Path, "replace", until_killed)
        killed.setattr("spikeport.folders._settle", lambda _: None)  # a kill leaves no time to tidy
        spikeport.export(deployment, "brian2", tmp_path)
    assert len([*tmp_path.iterdir()]) >= moved + 1
    assert not any(path.is_file() for path in tmp_path.iterdir())
    result = spikeport.export(deployment, "brian2", tmp_path)
    found = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*")}
    assert found == {*result.files, "portable"}


MODELS = {
    "chain": lambda: layered([5, 4, 3]),
    "delays": lambda: layered([5, 4, 3], delay=0.5),
    "graph": lambda: spikeport.Network.from_networkx(random_graph(5, (0.3, 3))),
    "signed": lambda: spikeport.SignedNetwork.from_layers(
        (chain := layered([4, 3])).encoder, [np.where(np.eye(3, 4), -0.2, 1.0)], chain.decoder
    ),
    "relu": relu_network,
}


@pytest.mark.parametrize("profile", ["lif", "loihi1", "loihi1-lava"])
@pytest.mark.parametrize("kind", MODELS)
def test_every_way_out_of_a_refused_export_works(kind, profile):
    def mapped(profile):
        return spikeport.map(MODELS[kind](), profile, X, plain=True)

    def draft(deployment, to, reader=None, approximate=False):
        targets.Drafter(_mapped_anew).drafted(deployment, to, reader, approximate, "classify")

    deployment, refusals = mapped(profile), {}
    for target in [*((to, None) for to in targets.TARGETS), ("nir", "norse")]:
        try:
            draft(deployment, *target)
        except spikeport.InputError as error:
            refusals[target] = str(error)
    simulators = ("brian2", "nest", "pynn", "lava", "sanafe")
    accepted = [to for to in simulators if (to, None) not in refusals]
    assert refusals
    for (to, reader), advice in refusals.items():
        assert re.search(r"Export to (.*?)[,.]", advice)[1].split(" or ") == accepted
        assert ("--reader" in advice) == bool(reader and (to, None) not in refusals)
        for other in re.findall(r"--profile ([\w-]+)", advice):
            draft(mapped(other), to, reader)
        approximates = False
        with suppress(spikeport.InputError):
            draft(deployment, to, reader, approximate=True)
            approximates = True
        assert ("--approximate" in advice) == approximates
