"""Intervals that hold every spike on every chip within stated tolerances; see `docs/proof.md`."""
