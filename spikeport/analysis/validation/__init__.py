"""Comparing what a deployment does with what its model means."""
