"""What only a process of its own shows: start-up, caches, memory and Ctrl-C."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import spikeport
from tests.support import HERE, TRAINED, inputs, layered

SUM = f"import spikeport; print(spikeport.load({str(TRAINED)!r})([[0.1, 0.2, 0.9, 0.8]]).sum())"


def start(*arguments, **environment):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, cwd=HERE.parent, env=os.environ | environment, **pipes)


def test_help_imports_nothing_heavy():
    out, imports = start("-X", "importtime", "-m", "spikeport", "--help").communicate()
    assert "validate" in out
    assert not any(f" {name}\n" in imports for name in ("numpy", "torch", "pydantic", "numba"))


def test_a_native_run_needs_neither_torch_nor_brian2():
    flags = ("validate", TRAINED, "yin-yang", "--cross-check", 0, "--json")
    out, imports = start("-X", "importtime", "-m", "spikeport", *flags).communicate()
    assert json.loads(out)["samples"] == 1000
    assert not any(f" {name}\n" in imports for name in ("torch", "brian2", "matplotlib"))


def test_eight_processes_start_on_one_empty_cache(trained, tmp_path):
    wanted = trained([[0.1, 0.2, 0.9, 0.8]]).sum()
    # They share the libraries' start-up, which is half of the work, and part before ours.
    eight = "import os, numba, scipy.linalg; numba.njit(lambda: 0)(); [os.fork() for _ in '248']; "
    alike = {"NUMBA_CACHE_DIR": str(tmp_path), "OPENBLAS_NUM_THREADS": "1", "PYTHONUNBUFFERED": ""}
    for script, count in ((eight + SUM, 8), (SUM, 1)):  # the last one reads what the others left
        assert start("-c", script, **alike).communicate() == (f"{wanted}\n" * count, "")
    assert list(tmp_path.rglob("*.nbc"))


def test_fresh_and_cached_kernels_round_alike(tmp_path):
    script = (
        "from tests.support import inputs, layered; "
        "print(layered([30, 20, 9], delay=0.3)(inputs(50)).tolist())"
    )
    fresh, cached = (start("-c", script, NUMBA_CACHE_DIR=str(tmp_path)).communicate() for _ in "12")
    assert fresh[0].startswith("[[")
    assert fresh == cached


def test_a_cached_loop_follows_a_change_to_its_part_in_another_file(tmp_path):
    head = "from snn_base.compiled import compiled, inner\n"
    loop = "from part import factor\n@compiled\ndef times(x): return factor() * x"
    (tmp_path / "loop.py").write_text(head + loop)
    for factor in (2, 30):
        (tmp_path / "part.py").write_text(f"{head}@inner\ndef factor(): return {factor}")
        process = start("-c", "import loop; print(loop.times(7))", PYTHONPATH=str(tmp_path))
        assert process.communicate() == (f"{7 * factor}\n", "")


def test_kernels_run_where_no_cache_can_be_written(trained, tmp_path):
    # Nothing can be made below a file, not even by root. No other place is looked for.
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    wanted = trained([[0.1, 0.2, 0.9, 0.8]]).sum()
    assert start("-c", SUM, **nowhere).communicate() == (f"{wanted}\n", "")


def test_ctrl_c_stops_a_run_that_would_take_hours_and_writes_nothing(tmp_path):
    np.save(tmp_path / "x.npy", inputs(300_000))
    flags = ("--profile", "brainscales2", "--plain", "--chips", 10_000, "--out", tmp_path / "out")
    command = ("validate", TRAINED, tmp_path / "x.npy", "--calibration", "yin-yang", *flags)
    announce = """
import signal, sys, spikeport.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
sys.stderr.isatty = lambda: True
spikeport.cli.main()
"""
    process, shown = start("-c", announce, *command), ""
    try:
        while "Simulating" not in shown:
            shown += (letter := process.stderr.read(1))
            assert letter, shown
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("module", ["typer", "numpy._core._multiarray_umath", "numba"])
def test_ctrl_c_during_start_up_prints_nothing(module):
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Interrupter:
    def find_spec(self, name, *rest):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise ImportError("as some libraries report it")
sys.meta_path.insert(0, Interrupter())
from spikeport.cli import main
main()
"""
    process = start("-c", script, "inspect", TRAINED)
    assert (*process.communicate(), process.returncode) == ("", "", 130)


def test_a_large_npy_file_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("snn_base.rows._CHUNK_VALUES", 50_000)
    deployment = spikeport.map(layered([8, 8], features=100), "lif", inputs(100, features=100))
    np.save(path := tmp_path / "x.npy", inputs(30_000, features=100))
    spikeport.validate(deployment, path, limit=10, cross_check=0)
    tracemalloc.start()
    assert spikeport.validate(deployment, path, cross_check=0).samples == 30_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
