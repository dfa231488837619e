"""Fine-tuning a spike-train network from the spikes that its chip recorded."""
