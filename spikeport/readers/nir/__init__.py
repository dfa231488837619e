"""Spike-train networks from NIR graphs."""
