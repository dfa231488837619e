"""Fine-tuning a spike-train network from the spikes that its chip recorded.

Weights and biases are trained, and kernels stay shared. So are a level's decays where the chip sets
them finely, and thresholds where weights have few bits. The host's levels stay as they are. Beside
the model's answers, the loss aims a little at each neuron's spikes in the model.
"""
