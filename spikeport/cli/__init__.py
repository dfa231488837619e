"""The command line: a thin shell over the functions of the same names."""

from spikeport.cli.shell import main

__all__ = ["main"]
