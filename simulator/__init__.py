"""`Program`, and the engines that run one. Nothing here can reach a model or its analytic times."""

from simulator.chip import Chip
from simulator.populations import Population
from simulator.program import Program, SimulationError
from simulator.spikes import Spikes
from simulator.trains import Trains

__all__ = ["Chip", "Population", "Program", "SimulationError", "Spikes", "Trains"]
