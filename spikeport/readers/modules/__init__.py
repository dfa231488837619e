"""Spiking torch modules, which are read by running them.

A copy runs in each style of `calls.py` until one fits. `recording.py` gives every number an id, and
`pullback.py` follows each neuron's input back to the data, spikes and potentials. `levels.py`
builds the network from these, and `check.py` compares it with the module's own forward pass.

For a new class of neuron, add an `Adapter` to its framework's file in `neurons`. For a torch
operation that only moves numbers, add its name to `_COPIES` in `recording.py`. Views need nothing,
and any other operation needs a rule in `operations.py`.
"""
