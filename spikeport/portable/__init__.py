"""Code that Spikeport shares with its exports, each of which carries a copy of this folder.

Its modules import only the standard library, NumPy and, by relative imports, each other. They must
run on Python 3.10 with NumPy 1.26, which is what Lava needs.
"""
