"""Networks with a known error. Each is an ordinary `Network`, and `a + b` adds two."""

from affine_snn.constructions import (
    finite_element,
    from_shallow_relu,
    interpolate,
    maximum,
    minimum,
    relu,
)

__all__ = ["finite_element", "from_shallow_relu", "interpolate", "maximum", "minimum", "relu"]
