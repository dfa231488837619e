"""Whether a program fits its chip, and which core holds each neuron.

Every mapping that a pass tries is filled in order by `cores.py`, which is quick. Only
`Calibration.deploy` asks `choosing.py` for a better placement, once. That takes candidates from
`slices.py` and `partition.py`, times them with `load_counter.py`, and checks them with
`occupancy.py`. Where the length of a fixed step depends on the cores, the mapper asks sooner.
"""
