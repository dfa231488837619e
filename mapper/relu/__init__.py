"""From an ordinary ReLU network to one spike per neuron; `docs/ordinary.md` has the method."""
