"""The parts of the group-Lasso solver."""
