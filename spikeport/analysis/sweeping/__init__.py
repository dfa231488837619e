"""The parts of a sweep: which models are alike, one point's run, and the points that are kept."""
