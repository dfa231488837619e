"""Networks of piecewise linear gates, and their small weights (Maass, STOC 1993)."""
