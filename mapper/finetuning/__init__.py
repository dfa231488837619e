"""Training a deployment further, with its chip in the loop."""
