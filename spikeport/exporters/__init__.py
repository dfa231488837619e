"""Deployments as folders that other simulators run without Spikeport."""
