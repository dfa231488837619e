"""Pure passes from a `Model` to a `Deployment`, and running one."""

from mapper.deployment import Deployment, Source
from mapper.errors import DoesNotFitError
from mapper.kinds import calibration_for
from mapper.options import Options
from mapper.running import Recording, Runner

__all__ = [
    "Deployment",
    "DoesNotFitError",
    "Options",
    "Recording",
    "Runner",
    "Source",
    "calibration_for",
]
