"""The limits of kernels, kept apart so that reading them does not load SymPy."""

MAX_ORDER = 12
# Within these widths, the highest derivative neither overflows nor underflows.
LEAST_WIDTH, GREATEST_WIDTH = 1e-20, 1e20
