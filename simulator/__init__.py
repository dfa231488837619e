"""Engines from a `Deployment` and inputs to a `Recording`."""

from simulator.chip import Chip
from simulator.engines import ENGINES, simulate, traces
from simulator.recording import Recording, SimulationError

__all__ = ["ENGINES", "Chip", "Recording", "SimulationError", "simulate", "traces"]
