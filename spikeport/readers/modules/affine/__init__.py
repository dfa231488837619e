"""Modules of `SpikingLayer`s or calls of `spike_times`, which are affine spiking networks."""
