"""What a run shows: its errors and their causes, its energy, and the cheapest setting."""
