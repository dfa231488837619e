"""What a `Model` is, and a folder for each kind with its own mathematics."""

from snn_base.values import NetworkError
from snn_models.affine.network import Network
from snn_models.affine.structure import Block
from snn_models.ends import Affine

__all__ = ["Affine", "Block", "Network", "NetworkError"]
