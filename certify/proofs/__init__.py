"""Enclosures in ball arithmetic."""
