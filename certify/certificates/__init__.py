"""Dual certificates, λ windows and noise radii."""
