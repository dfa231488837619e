"""From a spike-train network to a clocked chip; `docs/methods.md` has the idea.

A chip's bias acts in full from the first step, while the model's builds up; the start spike cancels
the difference. For one spike a step, thresholds lie at half the potential's range, so that no step
holds two. In the weight fit, a synapse onto the neuron itself makes up for another reset.
"""
