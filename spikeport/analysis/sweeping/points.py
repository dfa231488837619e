"""Running one point of a sweep, and keeping it for a run that resumes."""

import hashlib
import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from hardware_profiles import Profile, ProfileError
from mapper import Options
from mapper.calibration import Calibration
from mapper.errors import MappingError
from snn_base.rows import sample_hashes
from snn_models.model import Model
from spikeport.access import write
from spikeport.analysis.validation.scoring import Scoring, score
from spikeport.data.samples import Samples
from spikeport.results.comparison import SPREADS
from spikeport.results.report import Report
from spikeport.results.sweep import Cell, Scores
from spikeport.store.own_format import digest

KEPT = "sweep-points"


def run_point(
    calibration: Calibration, profile: Profile, options: Options, scored: Samples, scoring: Scoring
) -> Scores:
    """A flag that the chip cannot take is never dropped, since the row would then belie it."""
    try:
        deployment = calibration.deploy(profile, options)
    except (MappingError, ProfileError) as error:
        return refused(profile, str(error))
    return _scores(score(deployment, scored, scoring))


def refused(profile: Profile, reason: str) -> Scores:
    return Scores(reason=reason, figures={"profile": profile.name})


def _scores(report: Report) -> Scores:
    spreads = {key: getattr(report.chips, name, None) for key, name in SPREADS.items()}
    instances = {key: spread.values for key, spread in spreads.items() if spread}
    return Scores(
        figures=dict(_leaves(report.model_dump(exclude={"verdict"}), "")),
        instances=instances | (report.chips.others if report.chips else {}),
        warnings=report.warnings,
    )


def _leaves(tree: dict[str, Any], path: str) -> Iterator[tuple[str, Cell]]:
    for name, value in tree.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}{name}.")
        elif not isinstance(value, tuple | list):
            yield path + name, value


class Kept:
    """Finished points, each named by a hash of all that its figures depend on."""

    def __init__(self, folder: Path, network: Model, splits: list[Samples], *others: Any) -> None:
        """`others` are the remaining things that the points share, as values with a full `repr`."""
        self.folder = folder / KEPT
        described = (version("spikeport"), digest(network), network.warnings, others)
        self.shared = hashlib.sha256(repr(described).encode())
        if network.training:
            self.shared.update(network.training.sample_hashes.data)
        for samples in splits:
            self._add(samples, samples.chunk_size(network))

    def _add(self, samples: Samples, size: int) -> None:
        self.shared.update(repr((samples.name, len(samples), samples.warnings)).encode())
        for _, rows in samples.chunks(size):
            plain = isinstance(rows, np.ndarray)
            self.shared.update(np.ascontiguousarray(rows if plain else sample_hashes(rows)).data)
        for more in (samples.targets, getattr(samples, "lengths", None)):
            self.shared.update(b"none" if more is None else more.tobytes())

    def path(self, profile: Profile, options: Options) -> Path:
        (key := self.shared.copy()).update(repr((profile.tree, options)).encode())
        return self.folder / f"{key.hexdigest()[:32]}.json"


def recalled(path: Path | None) -> Scores | None:
    """A point that is missing or damaged is run again."""
    try:
        return Scores.model_validate(json.loads(path.read_bytes())) if path else None
    except (OSError, ValueError):
        return None


def keep(path: Path | None, scores: Scores) -> None:
    if path is not None:
        write(path, json.dumps(scores.model_dump()))
