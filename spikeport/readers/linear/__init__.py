"""Tensors as linear maps of neurons, which every reader of layers builds on."""
