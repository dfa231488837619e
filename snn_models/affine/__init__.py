"""Affine spiking networks (Neuman, Dold and Petersen, JMLR 26, 2025), and their mathematics."""
