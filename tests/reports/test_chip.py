"""The figure of the chip: where its cores lie, and how full each is."""

import numpy as np
import pytest

from spikeport.reports.chip_figures import core_corners, fullest_limits
from spikeport.results.records.mapping import Placement

LIMITS = {"neurons": 100, "memory_bits": 1000}


def placed(use, per_chip=128, per_tile=4, mesh_height=4):
    return Placement(
        cores=len(use),
        chips=-(-len(use) // per_chip),
        cores_per_chip=per_chip,
        cores_per_tile=per_tile,
        mesh_height=mesh_height,
        limits=LIMITS,
        shared_kernels=None,
        use=[dict(zip(LIMITS, core, strict=True)) for core in use],
    )


def heights(figure):
    """Of the boxes under each label of the legend, as shares of a core's square."""
    boxes = {p.get_label(): p.get_path().vertices.reshape(-1, 5, 2) for p in figure.axes[0].patches}
    found = {label: np.ptp(each[:, :4, 1], axis=1) for label, each in boxes.items()}
    return {label: list(each / found["core in use"][0]) for label, each in found.items()}


def test_a_core_is_filled_to_its_fullest_limit():
    drawn = heights(fullest_limits(placed([(50, 100), (10, 900), (100, 999)])))
    assert drawn["neurons: 100 of 100"] == pytest.approx([0.5, 1])
    assert drawn["memory bits: 999 of 1,000"] == pytest.approx([0.9])
    assert (len(drawn["core in use"]), len(drawn["idle core"])) == (3, 125)


def test_tiles_run_down_the_columns_of_the_mesh():
    x, y = core_corners(placed([(1, 1)])).T
    assert (len(set(x)), len(set(y))) == (16, 8)  # Loihi's 8 × 4 tiles of four cores
    assert (x[4], y[16]) == (x[0], y[0])
    assert y[4] > y[:4].max()
    assert x[16] > x[:16].max()


@pytest.mark.parametrize("chip", [(128, 4, 4), (148, 1, None), (1, 1, None), (10, 3, 3)])
def test_thousands_of_cores_lie_apart_and_take_no_more_artists(chip):
    placement = placed([(1, 1)] * 3001, *chip)
    corners = core_corners(placement)
    assert len(np.unique(corners // 1, axis=0)) == placement.chips * chip[0]
    figure = fullest_limits(placement)
    assert len(figure.axes[0].patches) <= 4
    assert figure.get_figheight() < 6
