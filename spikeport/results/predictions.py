"""What `predict` returns."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from snn_base.rows import by_answer
from snn_base.values import Floats, Ints
from spikeport.results.tables import Column, Table
from spikeport.results.terminal import grid

_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Predictions:
    """The answers of a model, or of a deployment's simulated chip."""

    source: str
    """`the model`, or the profile on which the deployment was simulated."""
    sample: Ints
    """Each sample's row in the data, from 0."""
    prediction: Any
    """Each sample's class by its own name or, in regression, the value of the first output."""
    outputs: Floats
    """[sample, output]. With `--readout steps`, this and `prediction` have an axis of steps."""
    output_names: tuple[str, ...]
    """The name of each output."""
    doubts: Any
    """For each sample, a word for each warning that concerns it, or empty text."""
    warnings: tuple[str, ...]
    """Every reason to doubt the answers."""

    def _table(self, part: slice = slice(None)) -> Table:
        columns = [Column("sample", "Sample", str), Column("prediction", "Prediction", _cell)]
        columns += [Column(f"output_{name}", name) for name in self.output_names]
        sample, step = np.divmod(np.arange(self.prediction.size), self.prediction[0].size)
        arrays = [self.sample[sample], self.prediction.ravel(), *by_answer(self.outputs).T]
        if self.outputs.ndim > 2:
            columns.insert(1, Column("step", "Step", str))
            arrays.insert(1, step)
        if self._marked:
            columns.append(Column("doubts", "Doubts", str))
            arrays.append(self.doubts[sample])
        rows = list(zip(*(array[part].tolist() for array in arrays), strict=True))
        return Table("predictions", "", columns, rows)

    def to_csv(self) -> str:
        """A row per sample: `sample`, `prediction`, each output, and `doubts` if there are any."""
        return self._table().to_csv()

    def to_json(self) -> str:
        """The attributes above as JSON."""
        names = ("sample", "prediction", "outputs", "doubts")
        arrays = {name: getattr(self, name).tolist() for name in names}
        named = {"source": self.source, "output_names": self.output_names}
        return json.dumps({**named, **arrays, "warnings": self.warnings})

    @property
    def _marked(self) -> int:
        return int((self.doubts != "").sum())

    def __str__(self) -> str:
        first = self._table(slice(_SHOWN))
        shown = grid([row[: self.outputs.ndim] for row in (first.titles, *first.shown)])
        marked = f"\nThe last column marks {self._marked:,} as doubtful." if self._marked else ""
        return (
            f"{self.prediction.size:,} predictions by {self.source}, which begin:\n{shown}{marked}"
        )


def _cell(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
