"""From a spike-train network to a clocked chip; `docs/spike-trains.md` has the method."""
