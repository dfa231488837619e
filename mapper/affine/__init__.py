"""From an affine spiking network to a chip; `docs/mapping.md` has the method."""
