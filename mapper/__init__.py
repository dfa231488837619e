"""Pure passes from a `Model` to a `Deployment`, and running one."""

from mapper.deployment.deployment import Deployment, Source
from mapper.deployment.running import Recording, Runner
from mapper.errors import DoesNotFitError
from mapper.kinds import calibration_for
from mapper.options import Options

__all__ = [
    "Deployment",
    "DoesNotFitError",
    "Options",
    "Recording",
    "Runner",
    "Source",
    "calibration_for",
]
