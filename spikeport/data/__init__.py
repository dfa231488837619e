"""Samples and spikes from the files and objects that users have."""
