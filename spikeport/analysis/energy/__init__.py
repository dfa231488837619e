"""What a run takes: events, time, cores and energy."""
