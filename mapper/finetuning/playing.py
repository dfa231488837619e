"""The chip in the loop."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.running import Recording, Runner
from mapper.placement.cores import place
from simulator import Chip

# Trials that train on an instance are numbered apart from those that calibrate or score it.
_FIRST_TRIAL = 2**41


class Player(Protocol):
    slow_to_write: bool  # then one recording serves several updates

    def play(self, deployment: Deployment, batches: Sequence[Any]) -> list[Recording]:
        """Write the deployment to the chip, and record all its neurons on each batch of rows."""


class SimulatedChip:
    slow_to_write = False

    def __init__(self, chip: Chip) -> None:
        self.chip, self.trial = chip, _FIRST_TRIAL

    def play(self, deployment: Deployment, batches: Sequence[Any]) -> list[Recording]:
        runner, recordings = Runner(deployment), []
        for rows in batches:
            recordings.append(runner.run(rows, self.chip, self.trial))
            self.trial += len(rows)
        return recordings


def placed_again(deployment: Deployment) -> Deployment:
    """New weights may need other cores. Raises `DoesNotFitError` past a limit of the chip."""
    cores = place(deployment.program)
    return (
        deployment if np.array_equal(cores, deployment.cores) else deployment.changed(cores=cores)
    )
