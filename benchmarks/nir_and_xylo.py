"""Exports to Xylo, and spike-train and ReLU networks as NIR graphs."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import nir
import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from spikeport.results.wording import number, percent
from tests import nir_runs

SAMPLES = 200
READERS = ("snntorch", "norse", "rockpool")


def verified(deployment: Any, to: str, data: Any, python: str, **flags: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        flags |= {"verify": data, "python": python}
        return spikeport.export(deployment, to, folder, **flags).verification


def on_xylosim(name: str, deployment: Any, data: Any) -> None:
    found = verified(deployment, "xylo", data, os.environ["SPIKEPORT_XYLOSIM_PYTHON"])
    print(f"{name} on xylosim, {found.samples} samples: equal spikes: {found.passed}")


def through_nir(deployment: Any, x: Any) -> list[Any]:
    """What the importer's rules change, and the labels that each reader shares with our engine."""
    sent, spikes = nir_runs.chip_spikes(deployment, x)
    with tempfile.TemporaryDirectory() as folder:
        spikeport.export(deployment, "nir", folder)
        again = nir_runs.reimported(Path(folder, "model.nir"), deployment.profile.name, sent)
    ours, theirs = map(nir_runs.whole_weights, (deployment, again))
    moved = np.abs(nir_runs.chip_spikes(again, sent)[1] - spikes).sum()
    cells = [f"{(ours != theirs).sum():,} of {np.count_nonzero(ours):,}"]
    cells.append(f"{moved:,} of {spikes.sum():,}")
    for reader in READERS:
        python = sys.executable if reader == "snntorch" else os.environ["SPIKEPORT_READERS_PYTHON"]
        try:
            found = verified(deployment, "nir", x, python, reader=reader, approximate=True)
            cells.append(percent(found.agreement_with_engine))
        except spikeport.InputError as error:
            cells.append("refused" if "cannot import" in str(error) else str(error))
    return cells


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=Path, help="the folder of rows-zero.nir and its data")
    arguments.add_argument("--yin-yang", type=Path, help="a network that fits Xylo")
    arguments.add_argument("--relu", type=Path, nargs=2, help="a ReLU network, and its data")
    given = arguments.parse_args()
    if given.yin_yang:
        on_xylosim("Yin-Yang", spikeport.map(given.yin_yang, "xylo-audio2", "yin-yang"), "yin-yang")
    if given.relu:
        deployment = spikeport.map(given.relu[0], "ideal", given.relu[1])
        with tempfile.TemporaryDirectory() as folder:
            spikeport.export(deployment, "nir", folder)
            graph = nir.read(Path(folder, "model.nir"))
        shape = (5, *deployment.source.network.input_shape)
        x = np.random.default_rng(0).random(shape).round(1)
        gap = nir_runs.gap_to_equations(graph, deployment, x)
        print(f"ReLU network by NIR's equations, 5 random images: {number(gap)} windows at most")
    if given.rows:
        data, rows = given.rows / "rows-digits.npz", []
        for reset, profile in (
            *(("subtract", "spinnaker2-8bit"), ("zero", "loihi1-lava")),
            *(("zero", "xylo-audio2"), ("subtract", "xylo-audio2")),
        ):
            name, flags = f"rows-{reset}.nir", {"framework": "nir", "dt": 1e-4, "reset": reset}
            deployment = spikeport.map(given.rows / name, profile, data, **flags)
            if profile == "xylo-audio2":
                on_xylosim(name, deployment, data)
            rows.append([name, profile, *through_nir(deployment, np.load(data)["x"][:SAMPLES])])
        header("Network", "Profile", "Weights changed", "Spikes changed", *READERS)
        for cells in rows:
            row(cells)


if __name__ == "__main__":
    main()
