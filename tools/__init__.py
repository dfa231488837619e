"""What developers run. None of it is installed with Spikeport."""
