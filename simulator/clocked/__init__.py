"""The engines for chips that update every neuron once in each step."""
