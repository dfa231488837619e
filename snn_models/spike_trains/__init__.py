"""Spike-train networks: leaky neurons that fire many times, often in cycles."""
