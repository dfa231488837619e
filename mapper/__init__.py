"""Pure passes from a `Network` to a `Deployment`.

Engines may not import `affine_snn`, where the analytic times are. The plumbing that they share
with it is re-exported here.
"""

from affine_snn.block import Block
from affine_snn.compiled import in_threads, kernel
from affine_snn.event_queue import Queue, enqueue, new_queue
from affine_snn.values import Floats, Ints, Mask, Value
from mapper.deployment import Deployment, Source
from mapper.errors import DoesNotFitError, MappingError
from mapper.options import Options

__all__ = [
    "Block",
    "Deployment",
    "DoesNotFitError",
    "Floats",
    "Ints",
    "MappingError",
    "Mask",
    "Options",
    "Queue",
    "Source",
    "Value",
    "enqueue",
    "in_threads",
    "kernel",
    "new_queue",
]
