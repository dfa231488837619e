"""From an affine spiking network to a chip; `docs/methods.md` has the idea.

The host subtracts each sample's earliest input time and adds it back. It also takes out the chip's
latency, and the half step by which a clocked chip reports a spike late. An input neuron without a
synapse is not sent, and never counts as the earliest. A relay with one input of weight w waits 1/w.

Weights are fitted on analytic arrival times, since arrivals rounded to steps only add noise. Where
a core holds few thresholds, neurons are grouped by scale. Synapses that round to 0 are dropped.
A weight above the strongest synapse takes several: on BrainScaleS-2, k of them give 63·k levels.
Where each sign has its own current, all weights of one sign fit it, so no sample can overflow it.

On Xylo, a chain of two or more layers ends in the chip's output neurons. They cannot inhibit
themselves, but their repeated spikes harm nothing. Any other graph lies among its hidden neurons.
"""
