"""Loops that are faster than the full integer rule, for the programs that each accepts."""
