"""Whether a program fits its chip, and which core holds each neuron."""
