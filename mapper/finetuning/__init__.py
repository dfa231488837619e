"""Training a deployment further, with its chip in the loop.

In `loop.py`, a `Player` records batches on a chip: our engine, or the user's `run_on`. The kind's
`Calibration` makes a `Tuner`, which turns those spikes into updates and learns nothing else about
the instance. `choosing.py` decides which checkpoint is kept.
"""
