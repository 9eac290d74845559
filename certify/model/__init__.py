"""What is measured: spikes, grids and operators."""
