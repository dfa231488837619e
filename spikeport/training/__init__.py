"""Training affine spiking networks in torch."""
