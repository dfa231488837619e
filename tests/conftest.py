import gc
import json
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import settings

import spikeport
from snn_base.compiled import COMPILING
from spikeport.cli import main
from tests.support import TRAINED

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # imports and compiling make many objects, and little garbage


@pytest.fixture(autouse=True)
def frozen_heap():
    """Brian2 collects garbage before each run, which would walk all that torch and Numba hold."""
    gc.collect()
    gc.freeze()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, *words, status=2):
        """One line on standard error, which has all the words."""
        line, *more = self.err.strip().splitlines()
        assert not more, self.err
        assert self.status == status, line
        assert line.startswith("Error: ")
        assert all(word in line for word in words), line


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        # Whether a progress bar shows depends on how busy the machine is.
        lines = (line.split("\r")[-1] for line in captured.err.split("\n"))
        said = "\n".join(line for line in lines if line != COMPILING)
        return Outcome(stop.value.code or 0, captured.out, said)

    return run


@pytest.fixture(scope="session")
def trained():
    return spikeport.load(TRAINED)


@pytest.fixture(scope="session")
def yin_yang():
    """A small part of Yin-Yang, in the layout of an .npz file."""
    (x, y), (x_train, y_train) = spikeport.yin_yang("test"), spikeport.yin_yang("train")
    return {"x": x[:300], "y": y[:300], "x_train": x_train[:1500], "y_train": y_train[:1500]}


@pytest.fixture
def data_file(yin_yang, tmp_path):
    np.savez(tmp_path / "data.npz", **yin_yang)
    return tmp_path / "data.npz"
