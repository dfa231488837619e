"""From a ReLU network to one spike per neuron; `docs/relu.md` has the method."""
