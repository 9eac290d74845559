"""Formulas: parsed safely, differentiated and compiled."""
