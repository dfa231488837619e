"""Loops that are faster than the full integer rule, for the programs that each accepts.

`ramp_tiles` and `level_ramp` take single spikes where nothing decays, and `spike_trains` takes
trains under Loihi's kind of rule. Each gives the full rule's spikes and counts, and leaves to that
rule what it cannot hold, such as state wider than 32 bits. For single spikes, that includes delays
of 1,024 steps or more, and a sample in which a current leaves its register. Kernels of over 2²³
synapses have only `level_ramp`, so the full rule takes any program or sample that it turns down.
"""
