"""`python -m spikeport`."""

from spikeport.cli import main

main()
