"""A deployment as a Brian2 network that the user runs, and may add to."""

import numpy as np

from mapper import Deployment, Floats
from simulator.brian.continuous import ContinuousModel
from simulator.brian.library import b2, quietly
from simulator.brian.runner import Model, blank_spikes
from simulator.brian.stepped import SteppedModel
from simulator.chip import circuits
from simulator.recording import Recording, SimulationError


class LiveNetwork(b2.Network):  # type: ignore[misc]
    def __init__(self, deployment: Deployment, rows: Floats) -> None:
        self._shift, self._inputs = deployment.encode(rows)
        model: Model
        if deployment.profile.stepped:
            model = SteppedModel(deployment)
        else:
            real = circuits(deployment, None, range(len(rows)))
            model = ContinuousModel(deployment, real, deployment.steps, stamped=True)
        model.copies, self._model = len(rows), model
        with quietly():
            synapses = model.build(b2.Clock(model.dt_s * b2.second))
            super().__init__(*model.groups, *synapses)
        model.start(0, np.arange(len(rows)), self._inputs)
        self.schedule = list(model.schedule)
        self.levels, self.synapses = tuple(model.groups), tuple(synapses)
        self.duration = model.period * model.dt_s * b2.second

    def recording(self) -> Recording:
        if self.t < self.duration * (1 - 1e-9):
            raise SimulationError(
                f"The network has run for {self.t} of {self.duration}; run the rest first."
            )
        deployment = self._model.deployment
        spikes = blank_spikes(deployment, self._inputs)
        self._model.finish(0, np.arange(len(self._inputs)), spikes)
        return Recording(deployment=deployment, shift=self._shift, **vars(spikes))
