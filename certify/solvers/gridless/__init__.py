"""Spikes with free positions: least squares, BLASSO and CBLasso, by inserting and sliding them."""
