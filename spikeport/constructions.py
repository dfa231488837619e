"""Networks with a known error. Each is an ordinary `Network`, and `a + b` adds two.

`eps` bounds the error of each output, and is at least 1e-12.
"""

from snn_models.affine.constructions import (
    finite_element,
    from_shallow_relu,
    interpolate,
    maximum,
    minimum,
    relu,
)

__all__ = ["finite_element", "from_shallow_relu", "interpolate", "maximum", "minimum", "relu"]
