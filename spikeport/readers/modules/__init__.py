"""Spiking torch modules, which are read by running them."""
