"""From a ReLU network to one spike per neuron; `docs/methods.md` has the idea.

`ranges.py` and `own_ranges.py` choose what each window stands for, and `lowering.py` makes the
weights and reference spikes. Whether a linear layer stays a level is decided on reading, for all
chips alike, in `spikeport/readers/onnx/folding.py`.
"""
