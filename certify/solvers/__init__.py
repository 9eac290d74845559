"""Optimisation, on a grid and off it."""
