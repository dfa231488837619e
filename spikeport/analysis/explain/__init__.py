"""The error budget: what each fault of a chip does alone."""
