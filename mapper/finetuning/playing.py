"""The chip in the loop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from mapper.deployment.deployment import Deployment
from mapper.deployment.running import Recording, Runner
from mapper.options import Options
from mapper.placement.choosing import best_placement, has_choice
from mapper.placement.cores import place
from mapper.placement.occupancy import excesses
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
    program, source = deployment.program, deployment.source
    cores, options = place(program), source.options if source else Options()
    if (limits := program.profile.cores) and has_choice(program.profile, options):
        if not excesses(program, limits):  # a placement that was chosen stays while it fits
            return deployment
        cores = best_placement(replace(program, cores=cores), options)
    return (
        deployment if np.array_equal(cores, deployment.cores) else deployment.changed(cores=cores)
    )
