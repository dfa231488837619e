"""The module of `docs/spike-trains.md`, and the errors that lead to it."""

import csv
import re
from pathlib import Path

import nir
import numpy as np
import pytest
import torch

import spikeport
from tests.spike_train_networks import chain
from tests.support import HERE


def test_the_example_goes_from_a_module_to_the_command_line(run):
    text, found = (HERE.parent / "docs" / "spike-trains.md").read_text(encoding="utf-8"), {}
    for code in re.findall(r"```python\n(.*?)```", text, re.S)[:2]:
        exec(code, found)
    assert run("predict", "net.safetensors", "yin-yang", "-o", "answers.csv").status == 0
    own = found["counts"](spikeport.yin_yang("test")[0]).argmax(1)
    rows = csv.DictReader(Path("answers.csv").read_text().splitlines())
    assert np.mean([int(row["prediction"]) for row in rows] == own.numpy()) > 0.995
    assert found["report"].agreement > 0.9
    assert found["report"].accuracy.analytic > 0.6


def test_checkpoints_and_failed_graphs_point_to_the_module(tmp_path):
    import snntorch

    net = torch.nn.Sequential(torch.nn.Linear(4, 3), snntorch.Leaky(beta=0.9))
    torch.save(net.state_dict(), tmp_path / "state.pt")
    torch.save(net[0], tmp_path / "whole.pt")
    misfit = chain((4,), {"fc": nir.Linear(np.ones((2, 3))), "if": nir.IF(*np.ones((2, 2)))})
    for source in (net.state_dict(), tmp_path / "state.pt", tmp_path / "whole.pt", misfit):
        with pytest.raises(spikeport.InputError, match=r"spikeport.validate\(net"):
            spikeport.load(source)
