"""The engines for chips that update every neuron once in each step.

Unlike the continuous engines, they also run cycles and neurons that fire many times. An *overflow*
is an update in which a register's range changed a value, even if it holds only one sign's current.
Where only first spikes matter, a neuron's overflows count until it fires, and in a stream until it
fires in that turn, since clearing drives it into its limit on purpose. Otherwise all count.

On `ideal`, a spike-train network runs under its own convention in 64-bit floats. Brian2 sums real
weights in another order, so it can differ where a potential is within rounding of its threshold.
"""
